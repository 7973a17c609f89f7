#include "infer/validation_loss.h"

#include "base/memory.h"
#include "nn/math/loss.h"

Targets targets_of_sample(const Sample *sample, const Letterbox *letterbox, const int *class_map) {
    Targets targets = {.items = NEW(Target, sample->label_count)};
    for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++)
        if (label_is_trained(label) && class_map[label->class_index] >= 0)
            targets.items[targets.count++] =
                (Target){letterbox_to_input(letterbox, label->box), class_map[label->class_index], 0};
    return targets;
}

void loss_count_matches(const Heads *heads, const Letterbox *letterbox, Targets targets, LossSettings *loss) {
    Match match;
    for (int level = 0; level < heads->level_count; level++) {
        int width = letterbox->input_width / heads->strides[level];
        int height = letterbox->input_height / heads->strides[level];
        for (int i = 0; i < targets.count; i++)
            for (int candidate = 0; candidate < heads->anchor_count * NEIGHBOURS; candidate++)
                loss->whole_matches[level] += loss_match(heads, loss, level, width, height, targets.items[i].box,
                                                         candidate / NEIGHBOURS, candidate % NEIGHBOURS, &match);
    }
}
