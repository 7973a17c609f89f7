#include "data/stretch.h"

#include "base/memory.h"

static void stretch_sample(Sample *sample, int width, int height) {
    float across = (float)width / (float)sample->width, down = (float)height / (float)sample->height;
    for (int i = 0; i < sample->label_count; i++) {
        Box *box = &sample->labels[i].box;
        *box = (Box){box->left * across, box->top * down, box->right * across, box->bottom * down};
    }
    sample->width = width;
    sample->height = height;
}

Subset subset_stretch(const Subset *samples, int width, int height) {
    Dataset *copy = duplicate(samples->dataset, 1, sizeof *copy);
    copy->samples = NEW(Sample, samples->count);
    copy->sample_count = samples->count;
    for (int i = 0; i < samples->count; i++) {
        Sample *sample = &copy->samples[i];
        *sample = *subset_sample(samples, i);
        sample->labels = duplicate(sample->labels, sample->label_count, sizeof(Label));
        if (width)
            stretch_sample(sample, width, height);
    }
    return subset_of_all(copy);
}

void subset_free_stretched(Subset *stretched) {
    for (int i = 0; i < stretched->count; i++)
        free(stretched->dataset->samples[i].labels);
    free(stretched->dataset->samples);
    free((Dataset *)stretched->dataset);
    free(stretched->indices);
}
