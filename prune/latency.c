#include "prune/latency.h"

#include "base/files.h"
#include "base/memory.h"
#include "nn/ops/op.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

void latency_key(const Node *node, char *key) {
    snprintf(key, sizeof(NodeLatency){0}.key, "%s.%s", node->name, op_of(node->kind)->name);
}

void latency_factors(const Node *node, const int *widths, int lanes, double *factors) {
    double inputs = op_of(node->kind)->channels == CHANNELS_STARTED ? widths[node->inputs[0]] : 0;
    int outputs = ROUND_UP(widths[node->outputs[0]], lanes);
    factors[0] = 1;
    factors[1] = inputs;
    factors[2] = outputs;
    factors[3] = inputs * outputs;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const NodeLatency *)a)->key, ((const NodeLatency *)b)->key);
}

void latencies_sort(Latencies *latencies) {
    if (latencies->nodes)
        qsort(latencies->nodes, latencies->count, sizeof *latencies->nodes, compare_keys);
}

static const NodeLatency *find_node(const Latencies *latencies, const Node *node) {
    NodeLatency wanted;
    latency_key(node, wanted.key);
    return latencies->nodes ? bsearch(&wanted, latencies->nodes, latencies->count, sizeof wanted, compare_keys) : NULL;
}

double latency_of_node(const Latencies *latencies, const Node *node, const int *widths) {
    const NodeLatency *own = find_node(latencies, node);
    if (!own)
        return 0;
    double factors[LATENCY_TERMS], milliseconds = 0;
    latency_factors(node, widths, own->lanes, factors);
    for (int i = 0; i < LATENCY_TERMS; i++)
        milliseconds += own->terms[i] * factors[i];
    return milliseconds;
}

void latencies_name_device(Latencies *latencies, const Device *device, Type precision) {
    snprintf(latencies->device, sizeof latencies->device, "%s, %s", device->name, type_name(precision));
}

bool latencies_are_of(const Latencies *latencies, const Device *device, Type precision) {
    Latencies here;
    latencies_name_device(&here, device, precision);
    return strcmp(here.device, latencies->device) == 0;
}

bool latencies_write(const Latencies *latencies, const char *path, Error *error) {
    GString *text = g_string_new(NULL);
    g_string_printf(text, "[latency]\ndevice=%s\nsize=%d\nfixed=%.9g\n\n", latencies->device, latencies->size,
                    latencies->fixed);
    g_string_append(
        text, "# Lanes; then milliseconds for the node, each input, each output, and each pair of them.\n[nodes]\n");
    for (const NodeLatency *node = latencies->nodes; node != latencies->nodes + latencies->count; node++)
        g_string_append_printf(text, "%s=%d, %.9g, %.9g, %.9g, %.9g\n", node->key, node->lanes, node->terms[0],
                               node->terms[1], node->terms[2], node->terms[3]);
    bool ok = file_write(path, text->str, text->len, error);
    g_string_free(text, TRUE);
    return ok;
}

static bool read_node(Section *section, const Entry *entry, Latencies *latencies, Error *error) {
    float numbers[1 + LATENCY_TERMS];
    int count = 0;
    if (!cfg_numbers(section, entry->key, numbers, COUNT_OF(numbers), &count, error))
        return false;
    bool ok = count == COUNT_OF(numbers) && numbers[0] >= 1 && numbers[0] <= 1024;
    for (int i = 1; ok && i < count; i++)
        ok = numbers[i] >= 0 && numbers[i] < 1e9f;
    if (!ok)
        return FAIL_AT(entry, error, "a node takes its lanes and %d times, none negative", LATENCY_TERMS);
    NodeLatency node = {.lanes = (int)numbers[0]};
    snprintf(node.key, sizeof node.key, "%s", entry->key);
    memcpy(node.terms, numbers + 1, sizeof node.terms);
    APPEND(latencies->nodes, latencies->count, node);
    return true;
}

static bool read_table(const Cfg *cfg, const char *path, Latencies *latencies, Error *error) {
    Section *heading = cfg_find(cfg, "latency"), *nodes = cfg_find(cfg, "nodes");
    const Entry *device = heading ? cfg_entry(heading, "device") : NULL;
    if (!device || !nodes)
        return FAIL(error, "%s: is not a latency table; 'espalier prune --speedup X --latency NEW_FILE' makes one",
                    path);
    snprintf(latencies->device, sizeof latencies->device, "%s", device->value);
    bool ok = cfg_integer(heading, "size", 1, MOST_INPUT_SIDE, &latencies->size, error) &&
              cfg_number(heading, "fixed", 0, 1e9, &latencies->fixed, error) && cfg_check_read(heading, error);
    for (int i = 0; ok && i < nodes->entry_count; i++)
        ok = read_node(nodes, &nodes->entries[i], latencies, error);
    latencies_sort(latencies);
    return ok;
}

bool latencies_read(const char *path, const Model *model, Latencies *latencies, Error *error) {
    *latencies = (Latencies){0};
    Cfg *cfg = cfg_read(path, error);
    bool ok = cfg && read_table(cfg, path, latencies, error);
    cfg_free(cfg);
    if (ok && latencies->size != model->size)
        return FAIL(error, "%s: was measured at size %d, not %d", path, latencies->size, model->size);
    for (const Node *node = model->graph.nodes; ok && node != model->graph.nodes + model->graph.node_count; node++)
        if (node->kind == OP_CONV && !find_node(latencies, node))
            return FAIL(error, "%s: was measured on another architecture, without %s", path, node->name);
    return ok;
}

void latencies_free(Latencies *latencies) {
    free(latencies->nodes);
    *latencies = (Latencies){0};
}
