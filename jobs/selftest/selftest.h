// The whole self-test of a device: the table of op cases, then a small detector from end to end.
#pragma once
#include "jobs/selftest/kernels.h"

typedef struct {
    const char *name;
    Tally tally;
} SelftestPart;

// Calls `report`, if given, after each part that the filter leaves any cases of. Failures are described on stderr.
// The whole detector's parts are named "network heads", "network detection", "network training" and so on.
Tally selftest_run(const KernelTest *test, void (*report)(SelftestPart part, void *data), void *data);
