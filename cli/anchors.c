#include "data/anchors.h"
#include "data/stretch.h"

#include "base/log.h"
#include "cli/command.h"
#include "cli/data_options.h"
#include "cli/models.h"
#include "cli/outputs.h"

#include <limits.h>
#include <string.h>

enum { RATIO = 4 }; // the default recipe's anchor_ratio

typedef struct {
    const char *model, *plot;
    int size, count, seed;
    bool overwrite, json;
    int stretch_width, stretch_height; // the model's
} Request;

typedef struct {
    float sides[2 * MOST_LEVELS * MOST_ANCHORS];
    int count;
    AnchorFit fit;
} AnchorSet;

// The anchors to compare with, which also give the defaults of --size and --count.
static bool read_present(Request *request, AnchorSet *present, Error *error) {
    *present = (AnchorSet){.sides = {10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326},
                           .count = 9};
    int size = 640;
    if (request->model) {
        Model *model = open_model_or_cfg(request->model, 0, 0, error);
        if (!model)
            return false;
        memcpy(present->sides, model->graph.heads.anchors, sizeof present->sides);
        present->count = model->graph.heads.level_count * model->graph.heads.anchor_count;
        size = model->size;
        request->stretch_width = model->stretch_width;
        request->stretch_height = model->stretch_height;
        model_free(model);
    }
    request->size = request->size ? request->size : size;
    request->count = request->count ? request->count : present->count;
    return true;
}

static json_t *set_json(const AnchorSet *set) {
    json_t *pairs = json_array();
    for (int i = 0; i < set->count; i++)
        json_array_append_new(pairs, json_pack("[ff]", (double)set->sides[2 * i], (double)set->sides[2 * i + 1]));
    return json_pack("{so sf sf}", "anchors", pairs, "best_possible_recall", set->fit.best_possible_recall, "mean_iou",
                     set->fit.mean_iou);
}

static void report(const Request *request, int image_count, const AnchorSet *before, const AnchorSet *after) {
    if (request->json) {
        json_t *result = set_json(after);
        json_object_update_new(result, json_pack("{so si si si}", "before", set_json(before), "size", request->size,
                                                 "images", image_count, "labels", after->fit.label_count));
        print_json(result);
        return;
    }
    printf("%d labels in %d images, at size %d\n\n", after->fit.label_count, image_count, request->size);
    printf("%-22s %8s %8s\n", "", "before", "after");
    printf("%-22s %8.4f %8.4f\n", "best possible recall", before->fit.best_possible_recall,
           after->fit.best_possible_recall);
    printf("%-22s %8.4f %8.4f\n\nanchors=", "mean IoU", before->fit.mean_iou, after->fit.mean_iou);
    for (int i = 0; i < after->count; i++)
        printf("%g,%g%s", after->sides[2 * i], after->sides[2 * i + 1], i + 1 < after->count ? ", " : "\n");
}

static bool cluster(const Request *request, const Subset *samples, AnchorSet *before, Error *error) {
    AnchorSet after = {.count = request->count};
    if (request->plot && !output_file_prepare(request->plot, request->overwrite, samples->dataset, error))
        return false;
    if (!anchors_cluster(samples, request->size, RATIO, request->seed, after.sides, after.count, error))
        return false;
    before->fit = anchors_measure(samples, request->size, RATIO, before->sides, before->count);
    after.fit = anchors_measure(samples, request->size, RATIO, after.sides, after.count);
    if (request->plot) {
        if (!anchors_plot(samples, request->size, after.sides, after.count, request->plot, error))
            return false;
        log_note("wrote %s", request->plot);
    }
    report(request, samples->count, before, &after);
    return true;
}

static bool run(Parser *parser, Error *error) {
    Request request = {0};
    option_text(parser, "model", "MODEL|CFG", &request.model, "whose anchors to compare with (default: YOLOv5's)");
    option_integer(parser, "size", &request.size, 32, MOST_INPUT_SIDE,
                   "the input's long side (default: the model's, or 640)");
    option_integer(parser, "count", &request.count, 1, MOST_LEVELS * MOST_ANCHORS,
                   "anchors to find (default: the model's, or 9)");
    option_integer(parser, "seed", &request.seed, 0, INT_MAX, "of the search (default: 0)");
    option_text(parser, "out", "FILE", &request.plot, "plot the labels and the anchors, as .png or .svg");
    option_flag(parser, "overwrite", &request.overwrite, "replace the plot if it exists");
    option_flag(parser, "json", &request.json, "print JSON");
    AnchorSet before;
    if (!options_parse(parser, 1, 1, error) || !read_present(&request, &before, error))
        return false;
    Dataset *dataset = data_open(parser->arguments[0], false, error);
    if (!dataset)
        return false;
    Subset samples = subset_of_split_or_all(dataset, SPLIT_TRAIN);
    Subset stretched = subset_stretch(&samples, request.stretch_width, request.stretch_height);
    bool ok = cluster(&request, &stretched, &before, error);
    subset_free_stretched(&stretched);
    free(samples.indices);
    dataset_free(dataset);
    return ok;
}

const Command command_anchors = {"anchors", "DATA", "fit anchors to the training labels", run};
