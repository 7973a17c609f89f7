// Expands each case of the table into its widths, activations and layouts, and runs them.
#include "jobs/selftest/kernels.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "jobs/selftest/cases.h"

#include <string.h>

// Less than a vector, whole vectors, and one more or less, for vectors of 4, 8 and 16 values and blocks of them.
static const int widths[] = {1, 7, 8, 13, 16, 24, 33, 64, 255, 520};

// Bits of Trial.slices. Kernels tend to have one path for when all tensors are dense, so some mix the two layouts.
static const unsigned slice_patterns[] = {0xFFFF, 0x5555, 0xFFFF, 0xAAAA};

static Trial build_trial(const KernelTest *test, const Family *family, const Case *entry, unsigned slices, int seed) {
    Trial trial = {.precision = test->precision,
                   .multiple = test->multiple,
                   .largest_weight = test->device->largest_weight,
                   .slices = slices,
                   .random = random_stream(seed, shape_count(entry->shape)),
                   .call = {.kind = family->kind, .name = entry->name, .attributes = entry->attributes}};
    family->prepare(&trial, entry);
    return trial;
}

static bool run_once(const KernelTest *test, const Family *family, const Case *entry, unsigned slices, Error *error) {
    if (!family->prepare)
        return compose_case_run(test->device, entry, error);
    Trial rehearsal = build_trial(test, family, entry, slices, 1), trial = build_trial(test, family, entry, slices, 2);
    bool passed = trial_run(test->device, &rehearsal, &trial, error);
    trial_free(&rehearsal);
    trial_free(&trial);
    return passed;
}

static bool device_takes(const Device *device, const Family *family, const Case *entry) {
    if (family->prepare == prepare_integers || entry->options & IN_BYTES)
        return device->takes_integers;
    return family->kind != OP_CONV || device->conv_activates ||
           (entry->attributes.activation == ACTIVATION_LINEAR && !(entry->options & WITH_RESIDUAL));
}

static void run_layouts(const KernelTest *test, const Family *family, const Case *entry, int turn, Tally *tally) {
    if (!device_takes(test->device, family, entry))
        return;
    bool sliceable = family->prepare && family->kind != OP_OPTIMIZE && test->device->takes_row_stride(family->kind);
    for (int sliced = 0; sliced <= sliceable; sliced++) {
        Error error;
        unsigned slices = sliced ? slice_patterns[turn % COUNT_OF(slice_patterns)] : 0;
        bool passed = run_once(test, family, entry, slices, &error);
        tally->passed += passed;
        tally->failed += !passed;
        if (!passed)
            log_note("%s: %s (%s, %s, %d channels, activation %d, slices %#x): %s", family->name, entry->name,
                     test->device->name, type_name(test->precision), entry->shape.channels,
                     entry->attributes.activation, slices, error.message);
    }
}

static void run_variations(const KernelTest *test, const Family *family, const Case *entry, int turn, Tally *tally) {
    bool every_width = entry->shape.channels == EVERY_WIDTH, every_activation = entry->options & EVERY_ACTIVATION;
    Case variation = *entry;
    for (int i = 0; i < (every_width ? COUNT_OF(widths) : 1); i++)
        for (int activation = 0; activation < (every_activation ? ACTIVATION_COUNT : 1); activation++) {
            if (every_width)
                variation.shape.channels = widths[i];
            if (every_activation)
                variation.attributes.activation = activation;
            run_layouts(test, family, &variation, turn++, tally);
        }
}

const char *selftest_kind_name(int kind) {
    return family_at(kind) ? family_at(kind)->name : NULL;
}

Tally selftest_kind(const KernelTest *test, int kind) {
    const Family *family = family_at(kind);
    Tally tally = {0};
    for (const CaseList *list = family->lists; list < family->lists + COUNT_OF(family->lists); list++)
        for (int i = 0; i < list->count; i++) {
            char *name = text_format("%s: %s", family->name, list->cases[i].name);
            if (!test->filter || strstr(name, test->filter))
                run_variations(test, family, &list->cases[i], i, &tally);
            free(name);
        }
    return tally;
}
