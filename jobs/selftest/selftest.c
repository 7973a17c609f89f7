#include "jobs/selftest/selftest.h"

#include "base/log.h"
#include "base/memory.h"
#include "jobs/selftest/network.h"

#include <string.h>

typedef struct {
    const char *name;
    Purpose purpose;
} NetworkCase;

static const NetworkCase network_cases[] = {
    {"network heads", PURPOSE_HEADS},           {"network detection", PURPOSE_DETECT},
    {"network calibration", PURPOSE_CALIBRATE}, {"network training", PURPOSE_TRAIN},
    {"network explanation", PURPOSE_EXPLAIN},
};

// Rounding grows from layer to layer: in bfloat16, right kernels leave gradients about 6% off.
static double network_tolerance(Type precision) {
    return precision == TYPE_BF16 ? 0.15 : precision == TYPE_F16 ? 0.03 : 2e-4;
}

// In 16 bits, rounding changes the winners of max-pools, which moves gradients by tens of percent and would hide
// real faults. There, only the op cases test wide windows.
static void narrow_pools(Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].kind == OP_MAXPOOL)
            graph->nodes[i].attributes = (Attributes){.size = 1, .stride = 1};
}

// The reference runs the graph as the cfg built it, so this tests the passes as well.
static bool compare_network(const KernelTest *test, const NetworkCase *entry, Error *error) {
    Model *model = selftest_model("[widths]\ndown4.conv=13\nout4.cv2.conv=5\n", 3, error);
    if (!model)
        return false;
    if (type_size(test->precision) == 2)
        narrow_pools(&model->graph);
    int watched[] = {graph_find_tensor(&model->graph, "stage4"), graph_find_tensor(&model->graph, "out8")};
    EngineOptions options = selftest_options(entry->purpose, test->precision);
    options.watched = watched;
    options.watched_count = entry->purpose == PURPOSE_EXPLAIN ? COUNT_OF(watched) : 0;
    EngineOptions plain = options;
    plain.precision = TYPE_F64;
    plain.skipped_passes = PASS_ALL;

    Device *reference = reference_open();
    Readings actual = {0}, expected = {0};
    bool agreed = readings_take(test->device, model, &options, &actual, error) &&
                  readings_take(reference, model, &plain, &expected, error) &&
                  readings_agree(&actual, &expected, network_tolerance(test->precision), error);
    readings_free(&actual);
    readings_free(&expected);
    reference->close(reference);
    model_free(model);
    return agreed;
}

static SelftestPart run_network_case(const KernelTest *test, const NetworkCase *entry) {
    if (test->filter && !strstr(entry->name, test->filter))
        return (SelftestPart){entry->name, {0}};
    Error error;
    bool passed = compare_network(test, entry, &error);
    if (!passed)
        log_note("%s (%s, %s): %s", entry->name, test->device->name, type_name(test->precision), error.message);
    return (SelftestPart){entry->name, {passed, !passed}};
}

Tally selftest_run(const KernelTest *test, void (*report)(SelftestPart part, void *data), void *data) {
    int kinds = 0;
    while (selftest_kind_name(kinds))
        kinds++;
    Tally total = {0};
    for (int i = 0; i < kinds + COUNT_OF(network_cases); i++) {
        SelftestPart part = i < kinds ? (SelftestPart){selftest_kind_name(i), selftest_kind(test, i)}
                                      : run_network_case(test, &network_cases[i - kinds]);
        total.passed += part.tally.passed;
        total.failed += part.tally.failed;
        if (report && part.tally.passed + part.tally.failed)
            report(part, data);
    }
    return total;
}
