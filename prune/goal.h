// What a cut is meant to reach, and the cost that it lowers.
#pragma once
#include "prune/latency.h"

typedef enum {
    GOAL_RATIO,   // the share of the BN channels that go
    GOAL_FLOPS,   // the share that stays
    GOAL_PARAMS,  // the share that stays
    GOAL_SPEEDUP, // of one image's inference
    GOAL_KIND_COUNT
} GoalKind;

extern const char *const goal_names[GOAL_KIND_COUNT];

typedef struct {
    GoalKind kind;
    double value;
    const Latencies *latencies; // for a speedup
    double margin;              // the share by which a speedup is overshot, since the table is only a forecast
    double reference;           // the cost that `value` refers to; 0 for that of the model being cut
} Goal;

// Fails unless the value suits its kind.
bool goal_check(const Goal *goal, Error *error);

// A node's cost if each tensor had `widths[tensor]` channels, and a whole graph's as it is.
double goal_node_cost(const Goal *goal, const Graph *graph, int index, const int *widths);
double goal_cost(const Goal *goal, const Graph *graph);

// The share of the reference cost that may stay.
double goal_share(const Goal *goal);

// The goal of one of `count` rounds, from 0, that each keep the same share of what they find.
Goal goal_of_round(const Goal *goal, int round, int count);

// For a goal that is out of reach because `least_share` of the cost must stay.
void goal_refuse(const Goal *goal, double least_share, Error *error);
