// Runs the table of op cases (cases.c) on a device, and compares each result with the reference back end's.
#pragma once
#include "nn/backend/backend.h"

typedef struct {
    Device *device;
    Type precision;
    int multiple;       // widths, strides and slice offsets are rounded up to this: the device's channel_multiple, or 1
    const char *filter; // NULL for all, or part of "kind: case", such as "batchnorm:" or "ties"
} KernelTest;

typedef struct {
    int passed, failed;
} Tally;

// The table's kinds: those of nn/graph/kinds.h that back ends see, and "compose". NULL after the last.
const char *selftest_kind_name(int kind);

// Describes each failure on stderr.
Tally selftest_kind(const KernelTest *test, int kind);
