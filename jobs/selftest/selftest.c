#include "jobs/selftest/selftest.h"

#include "base/log.h"
#include "base/memory.h"
#include "jobs/selftest/network.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *name;
    Purpose purpose;
    bool other_blocks;
} NetworkCase;

static const NetworkCase network_cases[] = {
    {"network heads", PURPOSE_HEADS, false},           {"network detection", PURPOSE_DETECT, false},
    {"network calibration", PURPOSE_CALIBRATE, false}, {"network training", PURPOSE_TRAIN, false},
    {"network explanation", PURPOSE_EXPLAIN, false},   {"blocks heads", PURPOSE_HEADS, true},
    {"blocks training", PURPOSE_TRAIN, true},          {"blocks explanation", PURPOSE_EXPLAIN, true},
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

// Likewise, rounding moves a tap that is near a pixel to its other side, where the slope is another.
static void keep_taps_between_pixels(Model *model) {
    const Graph *graph = &model->graph;
    for (const Parameter *parameter = graph->parameters; parameter < graph->parameters + graph->parameter_count;
         parameter++) {
        float *values = model->values + parameter->offset;
        for (size_t i = 0; strstr(parameter->name, ".offset.") && i < shape_count(parameter->shape); i++)
            values[i] = parameter->role == ROLE_WEIGHT ? values[i] / 16 : copysignf(0.5f, values[i]);
    }
}

// The reference runs the graph as the cfg built it, so this tests the passes as well.
static bool compare_network(const KernelTest *test, const NetworkCase *entry, Error *error) {
    Model *model = entry->other_blocks ? selftest_blocks_model(error)
                                       : selftest_model("[widths]\ndown4.conv=13\nout4.cv2.conv=5\n", 3, error);
    if (!model)
        return false;
    if (type_size(test->precision) == 2) {
        narrow_pools(&model->graph);
        keep_taps_between_pixels(model);
    }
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
