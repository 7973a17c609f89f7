// Plans one augmented training image from the samples' sizes and labels alone: no pixel is touched.
#pragma once
#include "base/composition.h"
#include "base/random.h"
#include "data/split.h"

typedef struct {
    float mosaic, mixup, flip_horizontal, flip_vertical; // probabilities
    float scale, translate;                              // 0.5 scales by 0.5 to 1.5; 0.1 moves by a tenth of the size
    float degrees, shear, perspective;
    float hue, saturation, value;
} Augmentation;

// YOLOv5's.
#define DEFAULT_AUGMENTATION                                                                                           \
    ((Augmentation){.mosaic = 1,                                                                                       \
                    .flip_horizontal = 0.5f,                                                                           \
                    .scale = 0.5f,                                                                                     \
                    .translate = 0.1f,                                                                                 \
                    .hue = 0.015f,                                                                                     \
                    .saturation = 0.7f,                                                                                \
                    .value = 0.4f})

typedef struct {
    const Subset *samples;
    const int *class_map; // from the data's classes to the model's (-1 drops the label); NULL keeps them
    int size;
} AugmentSource;

// For each tile of a composition, its sample's place in the subset.
typedef struct {
    int places[2][SCENE_TILES];
} TileSamples;

typedef struct {
    Target *items; // grown with APPEND
    int count;
} Targets;

// Whether a label is trained on. Crowds and difficult objects are not.
static inline bool label_is_trained(const Label *label) {
    return !label->crowd && !label->difficult;
}

// Builds image number `image` of a batch around the sample at `place` in the subset, and appends its targets.
// The tiles have their sizes, but neither pixels nor keys.
Composition augment_plan(const AugmentSource *source, const Augmentation *augmentation, int place, int image,
                         Random *random, TileSamples *tile_samples, Targets *targets);

// Alters one sample at its own size, without mosaic or mixup. `labels` has room for the sample's, and gets those that
// stay in view, flags and all.
Composition augment_plan_whole(const Sample *sample, const Augmentation *augmentation, Random *random, Label *labels,
                               int *label_count);
