#pragma once
#include "data/dataset.h"

// Some of a data set's samples. The caller frees `indices`.
typedef struct {
    const Dataset *dataset;
    int *indices;
    int count;
} Subset;

static inline const Sample *subset_sample(const Subset *subset, int place) {
    return &subset->dataset->samples[subset->indices[place]];
}

Subset subset_of_split(const Dataset *dataset, Split split);
Subset subset_of_all(const Dataset *dataset);
Subset subset_of_split_or_all(const Dataset *dataset, Split split); // all, if the data lacks that split

// The training split, else the samples in no split, else the validation split; never the test split.
Subset subset_to_learn_from(const Dataset *dataset);

const char *split_name(Split split); // "train", "val", "test"
int split_count(const Dataset *dataset, Split split);
bool dataset_has_split(const Dataset *dataset, Split split);

// Gives data that lacks a training or validation split a seeded one. Returns a record of it, as JSON text that the
// caller frees, or NULL in `*record` if the data's own splits were complete.
bool split_complete(Dataset *dataset, uint64_t seed, char **record, Error *error);

// The same kind of record, of the data's splits as they are. The caller frees it.
char *split_record(const Dataset *dataset);
bool split_was_dealt(const char *record); // by split_complete, and not by the data's owner

// Restores a recorded split, if the data lacks its own and the record is of this data. Says whether it did.
bool split_restore(Dataset *dataset, const char *record);

// For data that was split otherwise after a model made its record (which may be NULL): the validation and test images
// that the model trained on get SPLIT_NONE, with a warning. If there were any, and `merged` is not NULL, it gets a
// record of the present split in which they count as training images, which the caller frees.
void split_leave_out_trained(Dataset *dataset, const char *record, char **merged);
