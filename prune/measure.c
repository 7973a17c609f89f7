// Makes a latency table: profiles the model at many widths, and fits each node's times.
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "prune/channels.h"
#include "prune/prune.h"
#include "prune/stopwatch.h"

#include <math.h>
#include <string.h>

enum { SAMPLES = 24, LEAST_RUNS = 3, MOST_RUNS = 20 };
static const double DEEPEST_CUT = 0.75, SECONDS_A_SAMPLE = 0.15;

// By the nodes and tensors of the model's graph, which a cut keeps.
typedef struct {
    int *widths;
    double *times, total;
} Trial;

// Layers get very different odds of losing channels, so that each is seen wide and narrow beside any neighbour.
static Model *cut_at_random(const Model *model, int number, Error *error) {
    Random random = random_stream(0, number);
    float *scores = NEW(float, model->graph.value_count);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *gamma = &model->graph.parameters[i];
        double weight = exp(random_normal(&random));
        for (int channel = 0; gamma->role == ROLE_GAMMA && channel < gamma->shape.channels; channel++)
            scores[gamma->offset + channel] = (float)(weight * random_uniform(&random, 0, 1));
    }
    Goal goal = {.kind = GOAL_RATIO, .value = DEEPEST_CUT * number / (SAMPLES - 1)};
    // No branch may go, since trials are compared node by node.
    Model whole = *model;
    whole.graph = graph_copy(&model->graph);
    for (int i = 0; i < whole.graph.node_count; i++)
        whole.graph.nodes[i].starts_branch = false;
    bool *selected = NULL;
    for (; !selected; goal.value /= 2) // very narrow layers may not allow so deep a cut
        selected = prune_select(&whole, scores, &goal, 1, WIDTH_MULTIPLE, error);
    Model *cut = prune_cut_trial(model, selected, error);
    graph_free(&whole.graph);
    free(scores);
    free(selected);
    return cut;
}

// A folded BN is a call of another kind, but keeps its name.
static bool serves(const Node *call, const Node *node) {
    return strcmp(call->name, node->name) == 0 && (node->parameter_count || call->kind == node->kind);
}

static void share_out(const Graph *graph, const Node *call, double milliseconds, double *times) {
    int served = 0;
    for (int i = 0; i < graph->node_count; i++)
        served += serves(call, &graph->nodes[i]);
    for (int i = 0; served && i < graph->node_count; i++)
        times[i] += serves(call, &graph->nodes[i]) ? milliseconds / served : 0;
}

// The least of several times is the one that nothing disturbed.
static bool profile(Engine *engine, const Graph *graph, Trial *trial, Error *error) {
    const Graph *calls = engine_graph(engine);
    double *least = NEW(double, calls->node_count), *seconds = NEW(double, calls->node_count), total = 0;
    double end = clock_seconds() + SECONDS_A_SAMPLE;
    bool ok = true;
    for (int run = 0; ok && run < MOST_RUNS && (run < LEAST_RUNS || clock_seconds() < end); run++) {
        memset(seconds, 0, calls->node_count * sizeof *seconds);
        ok = engine_profile(engine, seconds, error) && stopwatch_time(engine, &total, error);
        for (int i = 0; i < calls->node_count; i++)
            least[i] = run ? fmin(least[i], seconds[i]) : seconds[i];
        trial->total = run ? fmin(trial->total, total) : total;
    }
    for (int i = 0; i < calls->node_count; i++)
        share_out(graph, &calls->nodes[i], 1000 * least[i], trial->times);
    free(least);
    free(seconds);
    return ok;
}

static bool run_trial(Device *device, Type precision, const Model *model, int number, Trial *trial, Error *error) {
    const Graph *graph = &model->graph;
    *trial = (Trial){NEW(int, graph->tensor_count), NEW(double, graph->node_count), 0};
    Model *cut = cut_at_random(model, number, error);
    Engine *engine = cut ? stopwatch_open(device, precision, cut, error) : NULL;
    bool ok = engine && profile(engine, graph, trial, error);
    for (int i = 0; ok && i < graph->tensor_count; i++)
        trial->widths[i] = tensor_width(&cut->graph, i);
    engine_free(engine);
    model_free(cut);
    return ok;
}

// Least squares without negative terms, one term at a time. Returns what is left.
static double fit(double factors[SAMPLES][LATENCY_TERMS], const double *times, float *terms) {
    double rests[SAMPLES], own[LATENCY_TERMS] = {0}, squares = 0;
    memcpy(rests, times, sizeof rests);
    for (int round = 0; round < 300; round++)
        for (int term = LATENCY_TERMS - 1; term >= 0; term--) {
            double along = 0, length = 0;
            for (int i = 0; i < SAMPLES; i++) {
                along += factors[i][term] * rests[i];
                length += factors[i][term] * factors[i][term];
            }
            double change = length > 0 ? fmax(along / length, -own[term]) : 0;
            own[term] += change;
            for (int i = 0; i < SAMPLES; i++)
                rests[i] -= change * factors[i][term];
        }
    for (int term = 0; term < LATENCY_TERMS; term++)
        terms[term] = (float)own[term];
    for (int i = 0; i < SAMPLES; i++)
        squares += rests[i] * rests[i];
    return squares;
}

static NodeLatency fit_node(const Graph *graph, int index, const Trial *trials) {
    NodeLatency best = {0}, own;
    double least = INFINITY, factors[SAMPLES][LATENCY_TERMS], times[SAMPLES];
    latency_key(&graph->nodes[index], own.key);
    for (own.lanes = WIDTH_MULTIPLE; own.lanes <= 4 * WIDTH_MULTIPLE; own.lanes *= 2) {
        for (int i = 0; i < SAMPLES; i++) {
            latency_factors(&graph->nodes[index], trials[i].widths, own.lanes, factors[i]);
            times[i] = trials[i].times[index];
        }
        double rest = fit(factors, times, own.terms);
        if (rest < least) {
            least = rest;
            best = own;
        }
    }
    return best;
}

static bool has_key(const Latencies *latencies, const char *key) {
    for (int i = 0; i < latencies->count; i++)
        if (strcmp(latencies->nodes[i].key, key) == 0)
            return true;
    return false;
}

// Calls timed one by one do not add up to a whole run, so their sum is fitted to the runs' times.
static void fit_totals(const Graph *graph, const Trial *trials, Latencies *latencies) {
    double factors[SAMPLES][LATENCY_TERMS] = {0}, totals[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        factors[i][0] = 1;
        for (int node = 0; node < graph->node_count; node++)
            factors[i][1] += latency_of_node(latencies, &graph->nodes[node], trials[i].widths);
        totals[i] = trials[i].total;
    }
    float terms[LATENCY_TERMS];
    fit(factors, totals, terms);
    latencies->fixed = terms[0];
    for (int i = 0; i < latencies->count * LATENCY_TERMS; i++)
        latencies->nodes[i / LATENCY_TERMS].terms[i % LATENCY_TERMS] *= terms[1];
}

bool latencies_measure(Device *device, Type precision, const Model *model, Latencies *latencies, Error *error) {
    const Graph *graph = &model->graph;
    *latencies = (Latencies){.size = model->size};
    latencies_name_device(latencies, device, precision);
    Trial trials[SAMPLES] = {0};
    bool ok = true;
    // Out of order, so that a drift in the machine's speed does not pass for an effect of width.
    for (int i = 0; ok && i < SAMPLES; i++) {
        log_progress((double)i / SAMPLES, "measuring latency by layer and width");
        ok = run_trial(device, precision, model, i * 7 % SAMPLES, &trials[i], error);
    }
    log_progress_end();
    for (int index = 0; ok && index < graph->node_count; index++) {
        NodeLatency node = fit_node(graph, index, trials);
        if ((graph->nodes[index].kind == OP_CONV || trials[0].times[index] > 0) && !has_key(latencies, node.key))
            APPEND(latencies->nodes, latencies->count, node);
    }
    latencies_sort(latencies);
    if (ok)
        fit_totals(graph, trials, latencies);
    for (int i = 0; i < SAMPLES; i++) {
        free(trials[i].widths);
        free(trials[i].times);
    }
    return ok;
}
