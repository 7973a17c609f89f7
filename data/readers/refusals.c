#include "data/readers/refusals.h"

#include "data/split.h"

void refusals_settle(Reading *reading) {
    Table files = {0};
    for (int i = 0; i < reading->problems->count; i++) {
        const Problem *problem = &reading->problems->items[i];
        if (problem->file && problem->kind == FAULT_PAIRING)
            table_add(&files, problem->file, i);
    }
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        entry->refused |=
            table_find(&files, entry->image) >= 0 || (entry->label_file && table_find(&files, entry->label_file) >= 0);
        for (int j = 0; j < entry->mark_count; j++)
            entry->refused |= entry->marks[j].label.class_index < 0;
    }
    table_free(&files);
}

// Whether a split lists images, and none of them was found.
static bool is_lost(const Reading *reading, Split split) {
    return reading->missing[split] && !reading->found[split];
}

void refusals_skip(Reading *reading, const char *path) {
    int refused[SPLIT_NONE + 1] = {0}, kept[SPLIT_NONE + 1] = {0}, kept_in_all = 0;
    for (int i = 0; i < reading->entry_count; i++) {
        const Entry *entry = &reading->entries[i];
        (entry->refused ? refused : kept)[entry->split]++;
        kept_in_all += !entry->refused;
        if (entry->refused)
            problem_add(reading->problems, WARNING_LEFT_OUT, entry->image, 0, "is left out");
    }
    if (!kept_in_all)
        problem_add(reading->problems, FAULT_LAYOUT, path, 0,
                    "all of its images are refused, so skipping leaves none; 'espalier check' says what to correct");
    // Another split would silently take the place of an empty one.
    for (Split split = SPLIT_TRAIN; kept_in_all && split < SPLIT_NONE; split++)
        if (!kept[split] && (refused[split] || (split != SPLIT_TEST && is_lost(reading, split))))
            problem_add(reading->problems, FAULT_LAYOUT, path, 0,
                        "all of its %s images are refused, so skipping leaves none; 'espalier check' says what to "
                        "correct",
                        split_name(split));
}
