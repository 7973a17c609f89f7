#include "train/classes.h"

#include "base/log.h"
#include "base/memory.h"
#include "nn/transfer.h"

#include <string.h>

static int *match(const Model *model, const Dataset *dataset) {
    return dataset_match_classes(dataset, model->class_names, model->graph.heads.class_count);
}

int classes_known(const Model *model, const Dataset *dataset) {
    int *matches = match(model, dataset), count = 0;
    for (int i = 0; i < dataset->class_count; i++)
        count += matches[i] >= 0;
    free(matches);
    return count;
}

// A head's weight and bias have a row for each field of each anchor.
static void copy_rows(Model *model, const Model *source, int parameter, const int *matches) {
    const Parameter *ours = &model->graph.parameters[parameter];
    int fields = BOX_FIELDS + model->graph.heads.class_count, anchors = model->graph.heads.anchor_count;
    int source_fields = BOX_FIELDS + source->graph.heads.class_count;
    size_t length = shape_count(ours->shape) / ((size_t)anchors * fields);
    float *to = model->values + ours->offset;
    const float *from = source->values + source->graph.parameters[parameter].offset;
    for (int anchor = 0; anchor < anchors; anchor++, from += source_fields * length)
        for (int field = 0; field < fields; field++, to += length) {
            if (field < BOX_FIELDS)
                memcpy(to, from + field * length, length * sizeof *to);
            else if (matches[field - BOX_FIELDS] >= 0)
                memcpy(to, from + (BOX_FIELDS + matches[field - BOX_FIELDS]) * length, length * sizeof *to);
        }
}

Model *classes_adopt(const Model *source, const char *path, const Dataset *dataset, uint64_t seed, Error *error) {
    Model *model = model_from_text(source->cfg, path, dataset->class_count, dataset->class_names, error);
    if (!model)
        return NULL;
    model_initialize(model, seed);
    model->size = source->size;
    memcpy(model->graph.heads.anchors, source->graph.heads.anchors, sizeof model->graph.heads.anchors);
    int *matches = match(source, dataset);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *ours = &model->graph.parameters[i];
        if (parameter_is_head(&model->graph, i))
            copy_rows(model, source, i, matches);
        else
            memcpy(model->values + ours->offset, source->values + source->graph.parameters[i].offset,
                   shape_count(ours->shape) * sizeof(float));
    }
    free(matches);
    return model;
}

void classes_warn_of_absent(const Model *model, const Dataset *dataset) {
    int count = model->graph.heads.class_count, *matches = match(model, dataset), absent = 0, first = 0;
    bool *present = NEW(bool, count);
    for (int i = 0; i < dataset->class_count; i++)
        if (matches[i] >= 0)
            present[matches[i]] = true;
    for (int i = 0; i < count; i++)
        if (!present[i] && !absent++)
            first = i;
    if (absent)
        log_warning("%s: lacks %d of the model's %d classes, such as '%s', so the model will forget them",
                    dataset->root, absent, count, model->class_names[first]);
    free(present);
    free(matches);
}
