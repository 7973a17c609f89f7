#include "base/files.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/data_options.h"
#include "data/census.h"
#include "data/preview.h"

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

static json_t *describe_class(const char *name, const ClassCensus *counts) {
    const float *sides = counts->sides;
    return json_pack("{sosisisiso?}", "name", json_text(name), "images", counts->images, "boxes", counts->boxes,
                     "difficult", counts->difficult, "side",
                     counts->boxes ? json_pack("{sfsfsf}", "min", sides[0], "median", sides[1], "max", sides[2])
                                   : NULL);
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
        json_array_append_new(classes, describe_class(dataset->class_names[i], &census->classes[i]));
    for (int i = 0; i < problems->count; i++)
        json_array_append_new(found, problem_json(&problems->items[i]));
    print_part("{\"classes\": ", classes);
    fputs(", \"images\": [", stdout);
    for (int i = 0; i < dataset->sample_count; i++)
        print_part(i ? ", " : "", describe_sample(dataset, &dataset->samples[i]));
    print_part("], \"problems\": ", found);
    if (data_reading().skip_bad)
        print_part(", \"skipped\": ", skipped_json(problems));
    puts("}");
}

typedef struct {
    const char *preview;
    bool json, all, overwrite;
} Check;

static bool parse(Check *check, Parser *parser, Error *error) {
    int threads = 0;
    option_text(parser, "preview", "DIR", &check->preview, "draw the boxes, as they were read, on the upright images");
    option_flag(parser, "all", &check->all, "list every warning and draw every image (default: ten of a kind, and 50)");
    option_flag(parser, "overwrite", &check->overwrite, "replace the pictures in DIR");
    option_integer(parser, "threads", &threads, 1, 1024, "threads that decode the images (default: all cores)");
    option_flag(parser, "json", &check->json, "print every image, box and problem as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (threads)
        omp_set_num_threads(threads);
    if (!check->preview)
        return true;
    if (file_exists(check->preview))
        return FAIL(error, "%s: is a file; --preview takes a folder", check->preview);
    return check->overwrite || folder_check_empty(check->preview, error) ||
           FAIL(error, "%s: is not empty; choose another folder, or pass --overwrite", check->preview);
}

static bool judge(const char *path, const Problems *problems, Error *error) {
    int faults = problems->fault_count;
    return !faults || FAIL(error, "%s: %d problem%s above must be fixed before it can be used%s", path, faults,
                           faults == 1 ? "" : "s", problems_can_be_skipped(problems) ? "; " SKIP_BAD_HINT : "");
}

static bool run(Parser *parser, Error *error) {
    enum { EXAMPLES = 10, PICTURES = 50 };
    Check check = {0};
    if (!parse(&check, parser, error))
        return false;
    Problems problems = {0};
    DatasetOptions reading = data_reading();
    reading.decode_images = true;
    Dataset *dataset = dataset_inspect(parser->arguments[0], &reading, &problems);
    problems_log(&problems, check.all ? INT_MAX : EXAMPLES);
    Census census = census_take(dataset);
    if (check.json)
        print_all(dataset, &census, &problems);
    else if (dataset->sample_count)
        census_print(dataset, &census, stdout);
    fflush(stdout);
    bool ok = !check.preview || !dataset->sample_count ||
              preview_write(dataset, check.preview, check.all ? INT_MAX : PICTURES, error);
    ok = ok && judge(parser->arguments[0], &problems, error);
    census_free(&census);
    dataset_free(dataset);
    problems_free(&problems);
    return ok;
}

const Command command_check = {"check", "DATA", "read a data set, count its boxes and report every problem", run};
