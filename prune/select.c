// Chooses the channels that go.
#include "prune/prune.h"

#include "base/memory.h"
#include "prune/channels.h"

#include <math.h>

typedef struct {
    float score;      // the largest |gamma|, so that a weak channel never takes a strong one with it
    int gamma_count;  // what it adds to the sum of the BN widths
    int first_member; // a channel
} Candidate;

typedef struct {
    Channels channels;
    int *next_members; // for each channel, the next of its group, or NONE
    int *tensors;      // for each channel
    int *widths;       // for each tensor, the channels that it has left
} Selection;

static Selection selection_start(const Graph *graph) {
    Channels channels = channels_find(graph);
    Selection selection = {channels, NEW(int, channels.count), NEW(int, channels.count), NEW(int, graph->tensor_count)};
    for (int tensor = 0; tensor < graph->tensor_count; tensor++) {
        selection.widths[tensor] = tensor_width(graph, tensor);
        for (int i = 0; i < selection.widths[tensor]; i++) {
            int channel = channels.firsts[tensor] + i, group = channels.groups[channel];
            selection.tensors[channel] = tensor;
            selection.next_members[channel] = group == channel ? NONE : selection.next_members[group];
            if (group != channel)
                selection.next_members[group] = channel;
        }
    }
    return selection;
}

static void selection_free(Selection *selection) {
    channels_free(&selection->channels);
    free(selection->next_members);
    free(selection->tensors);
    free(selection->widths);
}

static int compare_candidates(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    return a->score != b->score ? (a->score > b->score) - (a->score < b->score) : a->first_member - b->first_member;
}

// The groups that could go, weakest first.
static Candidate *rank_groups(const Selection *selection, const float *values, int *count) {
    const Channels *channels = &selection->channels;
    Candidate *candidates = NEW(Candidate, channels->count);
    *count = 0;
    for (int group = 0; group < channels->count; group++) {
        if (channels->groups[group] != group || channels->pinned[group])
            continue;
        Candidate candidate = {.first_member = group};
        for (int member = group; member != NONE; member = selection->next_members[member])
            if (channels->gammas[member] != NONE) {
                candidate.score = fmaxf(candidate.score, fabsf(values[channels->gammas[member]]));
                candidate.gamma_count++;
            }
        if (candidate.gamma_count)
            candidates[(*count)++] = candidate;
    }
    qsort(candidates, *count, sizeof *candidates, compare_candidates);
    return candidates;
}

// Takes a group out of its tensors, unless that would empty one.
static bool take_group(Selection *selection, int group) {
    bool empties = false;
    for (int member = group; member != NONE; member = selection->next_members[member])
        empties |= --selection->widths[selection->tensors[member]] == 0;
    for (int member = group; empties && member != NONE; member = selection->next_members[member])
        selection->widths[selection->tensors[member]]++;
    return !empties;
}

bool *prune_select(const Model *model, double ratio, Error *error) {
    Selection selection = selection_start(&model->graph);
    const int *gammas = selection.channels.gammas;
    int total = 0, taken = 0, count, next = 0;
    for (int i = 0; i < selection.channels.count; i++)
        total += gammas[i] != NONE;
    Candidate *candidates = rank_groups(&selection, model->values, &count);
    bool *selected = NEW(bool, model->graph.value_count);
    // It stops as near to the target as whole groups allow: hitting it exactly would mean cutting out of order.
    for (; next < count && taken + candidates[next].gamma_count / 2.0 <= ratio * total; next++) {
        int group = candidates[next].first_member;
        if (!take_group(&selection, group))
            continue;
        taken += candidates[next].gamma_count;
        for (int member = group; member != NONE; member = selection.next_members[member])
            if (gammas[member] != NONE)
                selected[gammas[member]] = true;
    }
    free(candidates);
    selection_free(&selection);
    if (next < count || taken + 0.5 > ratio * total)
        return selected;
    free(selected);
    return FAIL_NULL(error, "a ratio of %g would empty a layer; at most %d of the %d channels can go, a ratio of %.3f",
                     ratio, taken, total, floor(1000.0 * taken / total) / 1000);
}
