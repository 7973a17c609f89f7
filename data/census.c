#include "data/census.h"

#include "base/box.h"
#include "base/memory.h"
#include "base/order.h"

#include <math.h>

Census census_take(const Dataset *dataset) {
    Census census = {.classes = NEW(ClassCensus, dataset->class_count)};
    float **sides = NEW(float *, dataset->class_count);
    int *last_image = NEW(int, dataset->class_count); // plus one
    for (int i = 0; i < dataset->sample_count; i++) {
        const Sample *sample = &dataset->samples[i];
        census.images[sample->split]++;
        census.backgrounds[sample->split] += !sample->label_count;
        census.boxes[sample->split] += sample->label_count;
        for (int j = 0; j < sample->label_count; j++) {
            const Label *label = &sample->labels[j];
            ClassCensus *counts = &census.classes[label->class_index];
            counts->images += last_image[label->class_index] != i + 1;
            last_image[label->class_index] = i + 1;
            counts->difficult += label->difficult || label->crowd;
            counts->split_boxes[sample->split]++;
            APPEND(sides[label->class_index], counts->boxes, sqrtf(box_area(label->box)));
        }
    }
    for (int i = 0; i < dataset->class_count; i++) {
        int count = census.classes[i].boxes;
        if (!sides[i])
            continue;
        qsort(sides[i], count, sizeof(float), compare_floats);
        for (int j = 0; j < 3; j++)
            census.classes[i].sides[j] = sides[i][(size_t)(count - 1) * j / 2];
        free(sides[i]);
    }
    free(sides);
    free(last_image);
    return census;
}

static void print_sizes(const Dataset *dataset, FILE *stream) {
    const Sample *least = dataset->samples, *most = least;
    for (const Sample *sample = least; sample < dataset->samples + dataset->sample_count; sample++) {
        least = sample->width * sample->height < least->width * least->height ? sample : least;
        most = sample->width * sample->height > most->width * most->height ? sample : most;
    }
    fprintf(stream, "%d image%s, %d x %d", dataset->sample_count, dataset->sample_count == 1 ? "" : "s", least->width,
            least->height);
    if (most != least)
        fprintf(stream, " to %d x %d", most->width, most->height);
    fprintf(stream, "; %d class%s\n", dataset->class_count, dataset->class_count == 1 ? "" : "es");
}

// The name comes last, since its width on a terminal is not its length.
static void print_classes(const Dataset *dataset, const Census *census, FILE *stream) {
    fprintf(stream, "\n%8s %8s", "images", "boxes");
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
        if (census->images[split])
            fprintf(stream, " %8s", split_name(split));
    fprintf(stream, " %9s  %22s  class\n", "difficult", "side: min, median, max");
    for (int i = 0; i < dataset->class_count; i++) {
        const ClassCensus *counts = &census->classes[i];
        fprintf(stream, "%8d %8d", counts->images, counts->boxes);
        for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
            if (census->images[split])
                fprintf(stream, " %8d", counts->split_boxes[split]);
        fprintf(stream, " %9d  ", counts->difficult);
        if (counts->boxes)
            fprintf(stream, "%9.0f %7.0f %4.0f", counts->sides[0], counts->sides[1], counts->sides[2]);
        else
            fprintf(stream, "%9s %7s %4s", "-", "-", "-");
        fprintf(stream, "  %s\n", dataset->class_names[i]);
    }
}

void census_print(const Dataset *dataset, const Census *census, FILE *stream) {
    print_sizes(dataset, stream);
    fprintf(stream, "\n%8s %8s %12s  split\n", "images", "boxes", "backgrounds");
    for (Split split = SPLIT_TRAIN; split <= SPLIT_NONE; split++)
        if (census->images[split])
            fprintf(stream, "%8d %8d %12d  %s\n", census->images[split], census->boxes[split],
                    census->backgrounds[split], split_name(split));
    if (!census->images[SPLIT_VALIDATION])
        fputs("There is no validation split, so training will set a seeded fifth of the images aside.\n", stream);
    print_classes(dataset, census, stream);
}

void census_free(Census *census) {
    free(census->classes);
    census->classes = NULL;
}
