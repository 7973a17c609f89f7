#include "data/split.h"

#include "base/memory.h"

static Subset select_samples(const Dataset *dataset, Split split, bool all) {
    Subset subset = {dataset, NEW(int, dataset->sample_count), 0};
    for (int i = 0; i < dataset->sample_count; i++)
        if (all || dataset->samples[i].split == split)
            subset.indices[subset.count++] = i;
    return subset;
}

Subset subset_of_split(const Dataset *dataset, Split split) {
    return select_samples(dataset, split, false);
}

Subset subset_of_all(const Dataset *dataset) {
    return select_samples(dataset, SPLIT_NONE, true);
}

Subset subset_of_split_or_all(const Dataset *dataset, Split split) {
    return dataset_has_split(dataset, split) ? subset_of_split(dataset, split) : subset_of_all(dataset);
}

Subset subset_to_learn_from(const Dataset *dataset) {
    if (dataset_has_split(dataset, SPLIT_TRAIN))
        return subset_of_split(dataset, SPLIT_TRAIN);
    return subset_of_split(dataset, dataset_has_split(dataset, SPLIT_NONE) ? SPLIT_NONE : SPLIT_VALIDATION);
}

const char *split_name(Split split) {
    static const char *const names[] = {"train", "val", "test", "none"};
    return names[split];
}

int split_count(const Dataset *dataset, Split split) {
    int count = 0;
    for (int i = 0; i < dataset->sample_count; i++)
        count += dataset->samples[i].split == split;
    return count;
}

bool dataset_has_split(const Dataset *dataset, Split split) {
    return split_count(dataset, split) > 0;
}
