// The widths that a cut can shrink, each with its channels in the order in which they would go.
#pragma once
#include "nn/model.h"
#include "prune/branches.h"
#include "prune/channels.h"

// Channels that can only go together.
typedef struct {
    int first;       // a channel; `next_members` leads to the rest
    uint64_t family; // the same for bundles that lie in the same tensors
    float harm;      // its largest score for each of its gammas, so that a weak channel never takes a strong one along
} Bundle;

typedef struct {
    const Bundle *bundles; // weakest first
    int count;
    int *nodes, node_count; // whose cost it changes
    const Branch *branch;   // that goes with its last bundle; NULL if that one must stay
    float branch_harm;
} Family;

typedef struct {
    Channels channels;
    int *next_members, *tensors; // for each channel
    Branch *branches;
    Bundle *bundles;
    Family *all;
    int branch_count, bundle_count, count;
} Families;

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name
#define FOR_MEMBERS(member, families, bundle)                                                                          \
    for (int member = (bundle)->first; member != NONE; member = (families)->next_members[member])
// NOLINTEND(bugprone-macro-parentheses)

Families families_find(const Model *model, const float *scores);
void families_free(Families *families);
