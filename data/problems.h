// What is wrong with a data set, gathered so that it can be reported at once and by kind.
#pragma once
#include "base/error.h"

typedef enum {
    // Faults of the whole set, which is refused.
    FAULT_LAYOUT,
    FAULT_CLASS_LIST,
    // Faults of single images or their labels: the set is refused unless they are skipped.
    FAULT_IMAGE_MISSING,
    FAULT_IMAGE_BROKEN,
    FAULT_LABEL_BROKEN,
    FAULT_PAIRING,
    FAULT_CLASS_UNKNOWN,
    FAULT_SIZE,
    FAULT_EXIF,
    FAULT_BOX_OUTSIDE,
    // Warnings: it is read as the remedy says.
    WARNING_FOLDER_UNLABELLED,
    WARNING_LEFT_OUT,
    WARNING_NO_LABEL,
    WARNING_NO_IMAGE,
    WARNING_TWO_FORMATS,
    WARNING_SPLIT_ABSENT,
    WARNING_SPLITS_OVERLAP,
    WARNING_TWINS,
    WARNING_NO_SPLIT,
    WARNING_CLASSES_UNNAMED,
    WARNING_CLASS_REPEATED,
    WARNING_CLASS_SPELLING,
    WARNING_SIZE_ABSENT,
    WARNING_EXIF_TURNED,
    WARNING_EXIF_ASSUMED,
    WARNING_EXIF_OVERRULED,
    WARNING_BOX_REVERSED,
    WARNING_BOX_EMPTY,
    WARNING_BOX_CLIPPED,
    WARNING_BOX_REPEATED,
} ProblemKind;

#define SKIP_BAD_HINT "--skip-bad goes on without the refused files"

typedef struct {
    ProblemKind kind;
    char *text; // "file:line: cause"
    char *file; // NULL if it came as an Error
    bool skipped;
} Problem;

typedef struct {
    Problem *items;
    int count, fault_count; // skipped faults are not counted as faults
} Problems;

// Both are thread-safe. A line of 0 is left out; an Error already names its file.
void problem_add(Problems *problems, ProblemKind kind, const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 5, 6)));
void problem_add_error(Problems *problems, ProblemKind kind, const Error *error);

void problems_move(Problems *from, Problems *to); // thread-safe for `to`

const char *problem_severity(const Problem *problem); // "error", "skipped" or "warning"
const char *problem_title(ProblemKind kind);
const char *problem_remedy(ProblemKind kind); // NULL if each text gives its own

void problems_sort(Problems *problems); // by kind, faults first, then by file and line

// Marks the faults of single images as skipped.
void problems_skip(Problems *problems);
bool problems_can_be_skipped(const Problems *problems); // whether all faults are of single images

// Adds the skipped faults and the images that were left out to `skipped`.
void problems_copy_skipped(const Problems *problems, Problems *skipped);

// Logs sorted problems by kind: every fault and image left out, and at most `examples` warnings of a kind.
void problems_log(const Problems *problems, int examples);

void problems_free(Problems *problems);
