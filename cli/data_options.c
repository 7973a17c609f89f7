#include "cli/data_options.h"

#include "data/codec.h"

// A process runs one command, on one data set.
static bool skip_bad, reported;
static int labelled_on;
static Problems skipped;

void data_options(Parser *parser) {
    option_flag(parser, "skip-bad", &skip_bad, "go on without the images and labels that are refused, and list them");
    option_among(parser, "labelled-on", labelled_on_names, LABELLED_ON_COUNT, &labelled_on,
                 "how photos with an EXIF rotation were shown when labelled (default: auto)");
}

DatasetOptions data_reading(void) {
    return (DatasetOptions){.skip_bad = skip_bad, .labelled_on = (LabelledOn)labelled_on, .skipped = &skipped};
}

Dataset *data_open(const char *path, bool decode_images, Error *error) {
    DatasetOptions options = data_reading();
    options.decode_images = decode_images;
    return dataset_open(path, &options, error);
}

int data_skip_photos(char **paths, int count) {
    if (!skip_bad)
        return count;
#pragma omp parallel for schedule(dynamic, 4)
    for (int i = 0; i < count; i++) {
        ImageHeader header;
        Error error;
        if (image_inspect(paths[i], true, &header, &error))
            continue;
        problem_add_error(&skipped, FAULT_IMAGE_BROKEN, &error);
        problem_add(&skipped, WARNING_LEFT_OUT, paths[i], 0, "is left out");
        paths[i] = NULL;
    }
    problems_skip(&skipped);
    problems_sort(&skipped);
    problems_log(&skipped, 0);
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (paths[i])
            paths[kept++] = paths[i];
    return kept;
}

json_t *problem_json(const Problem *problem) {
    return json_pack("{sssssoss?}", "severity", problem_severity(problem), "kind", problem_title(problem->kind),
                     "message", json_text(problem->text), "remedy", problem_remedy(problem->kind));
}

json_t *skipped_json(const Problems *problems) {
    json_t *images = json_array(), *faults = json_array();
    for (int i = 0; i < problems->count; i++)
        if (problems->items[i].kind == WARNING_LEFT_OUT)
            json_array_append_new(images, json_text(problems->items[i].file));
        else if (problems->items[i].skipped)
            json_array_append_new(faults, problem_json(&problems->items[i]));
    return json_pack("{soso}", "images", images, "problems", faults);
}

void data_report_skipped(json_t *result) {
    if (!reported && (skip_bad || skipped.count))
        json_object_set_new(result, "skipped", skipped_json(&skipped));
    reported = true;
}
