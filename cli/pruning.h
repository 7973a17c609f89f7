// What `prune`, `slim` and `quantize` share: their options, and the before-and-after report.
#pragma once
#include "cli/options.h"
#include "jobs/variant.h"
#include "prune/goal.h"

typedef struct {
    double values[GOAL_KIND_COUNT];
    const char *latency;
} GoalOptions;

void goal_options(Parser *parser, GoalOptions *options);

// Changes the goal's kind and value if one was given. Giving two is wrong usage.
bool goal_options_apply(Parser *parser, const GoalOptions *options, Goal *goal, Error *error);

// Fails if a latency table was given and would go unused.
bool goal_options_check_table(Parser *parser, const GoalOptions *options, bool for_speed, Error *error);

// --score and --rounds.
void cut_options(Parser *parser, int *score, int *rounds);

// Fails if `out` is named as a kind of file that Espalier's own would be mistaken for.
bool check_model_name(Parser *parser, const char *out, Error *error);

void print_variants(const Variant *variants, int count);
json_t *variant_json(const Variant *variant);
