#include "jobs/photos/labels.h"

#include "base/memory.h"

void photo_labels_open(PhotoLabels *labels, Dataset *dataset) {
    labels->dataset = dataset;
    for (int i = 0; i < dataset->sample_count; i++) {
        char *path = realpath(dataset->samples[i].path, NULL);
        if (path)
            table_add(&labels->places, path, i);
        free(path);
    }
}

void photo_labels_close(PhotoLabels *labels) {
    table_free(&labels->places);
    dataset_free(labels->dataset);
}

const Sample *photo_labels_find(const PhotoLabels *labels, const char *path) {
    char *resolved = realpath(path, NULL);
    int place = resolved ? table_find(&labels->places, resolved) : -1;
    free(resolved);
    return place < 0 ? NULL : &labels->dataset->samples[place];
}

Box *photo_labels_boxes(const PhotoLabels *labels, const Sample *sample, char *const *class_names, const bool *wanted,
                        int class_count, int *count) {
    int *class_map = dataset_match_classes(labels->dataset, class_names, class_count);
    Box *boxes = NEW(Box, sample->label_count);
    *count = 0;
    for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++)
        if (class_map[label->class_index] >= 0 && wanted[class_map[label->class_index]])
            boxes[(*count)++] = label->box;
    free(class_map);
    return boxes;
}
