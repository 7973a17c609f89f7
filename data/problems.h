// What is wrong with a data set, gathered so that it can be reported at once and by kind.
#pragma once
#include "base/error.h"

typedef enum {
    // Faults: the data set is refused.
    FAULT_LAYOUT,
    FAULT_CLASS_LIST,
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
    WARNING_BOX_REVERSED,
    WARNING_BOX_EMPTY,
    WARNING_BOX_CLIPPED,
    WARNING_BOX_REPEATED,
} ProblemKind;

typedef struct {
    ProblemKind kind;
    char *text; // "file:line: cause"
} Problem;

typedef struct {
    Problem *items;
    int count, fault_count;
} Problems;

// Both are thread-safe. A line of 0 is left out; an Error already names its file.
void problem_add(Problems *problems, ProblemKind kind, const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 5, 6)));
void problem_add_error(Problems *problems, ProblemKind kind, const Error *error);

bool problem_is_fault(ProblemKind kind);
const char *problem_title(ProblemKind kind);
const char *problem_remedy(ProblemKind kind); // NULL if each text gives its own

void problems_sort(Problems *problems); // by kind, faults first, then by file and line

// Logs sorted problems by kind: every fault, and at most `examples` warnings of a kind.
void problems_log(const Problems *problems, int examples);

void problems_free(Problems *problems);
