#include "base/memory.h"
#include "cli/command.h"
#include "data/census.h"

#include <limits.h>
#include <omp.h>

static json_t *describe_sample(const Dataset *dataset, const Sample *sample) {
    json_t *boxes = json_array();
    for (int i = 0; i < sample->label_count; i++) {
        const Label *label = &sample->labels[i];
        json_array_append_new(boxes,
                              json_pack("{sos[ffff]sbsb}", "class", json_text(dataset->class_names[label->class_index]),
                                        "xyxy", label->box.left, label->box.top, label->box.right, label->box.bottom,
                                        "difficult", label->difficult, "crowd", label->crowd));
    }
    return json_pack("{sosisiss?so}", "file", json_text(sample->path), "width", sample->width, "height", sample->height,
                     "split", sample->split == SPLIT_NONE ? NULL : split_name(sample->split), "boxes", boxes);
}

static void print_part(const char *before, json_t *part) {
    char *text = json_dumps(part, JSON_REAL_PRECISION(7));
    printf("%s%s", before, text);
    free(text);
    json_decref(part);
}

// An image at a time, because a tree of all the boxes would take many times the memory that the data set does.
static void print_all(const Dataset *dataset, const Census *census, const Problems *problems) {
    json_t *classes = json_array(), *found = json_array();
    for (int i = 0; i < dataset->class_count; i++)
        json_array_append_new(classes, json_pack("{sosisi}", "name", json_text(dataset->class_names[i]), "images",
                                                 census->classes[i].images, "boxes", census->classes[i].boxes));
    for (int i = 0; i < problems->count; i++) {
        ProblemKind kind = problems->items[i].kind;
        json_array_append_new(found, json_pack("{sssssoss?}", "severity", problem_is_fault(kind) ? "error" : "warning",
                                               "kind", problem_title(kind), "message",
                                               json_text(problems->items[i].text), "remedy", problem_remedy(kind)));
    }
    print_part("{\"classes\": ", classes);
    fputs(", \"images\": [", stdout);
    for (int i = 0; i < dataset->sample_count; i++)
        print_part(i ? ", " : "", describe_sample(dataset, &dataset->samples[i]));
    print_part("], \"problems\": ", found);
    puts("}");
}

static bool run(Parser *parser, Error *error) {
    enum { EXAMPLES = 10 };
    bool json = false, all = false;
    int threads = 0;
    option_flag(parser, "all", &all, "list every warning (default: ten of each kind)");
    option_integer(parser, "threads", &threads, 1, 1024, "threads that decode the images (default: all cores)");
    option_flag(parser, "json", &json, "print every image, box and problem as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (threads)
        omp_set_num_threads(threads);
    Problems problems = {0};
    Dataset *dataset = dataset_inspect(parser->arguments[0], &(DatasetOptions){.decode_images = true}, &problems);
    problems_log(&problems, all ? INT_MAX : EXAMPLES);
    Census census = census_take(dataset);
    if (json)
        print_all(dataset, &census, &problems);
    else if (dataset->sample_count)
        census_print(dataset, &census, stdout);
    int faults = problems.fault_count;
    census_free(&census);
    dataset_free(dataset);
    problems_free(&problems);
    return !faults || FAIL(error, "%s: %d problem%s above must be fixed before it can be used", parser->arguments[0],
                           faults, faults == 1 ? "" : "s");
}

const Command command_check = {"check", "DATA", "read a data set, count its boxes and report every problem", run};
