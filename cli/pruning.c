#include "cli/pruning.h"

#include "base/text.h"
#include "nn/formats/darknet_file.h"
#include "prune/prune.h"
#include "prune/scores.h"

#include <math.h>

void goal_options(Parser *parser, GoalOptions *options) {
    static const char *const helps[GOAL_KIND_COUNT] = {
        "remove this share of the channels (the default goal: 0.1)", "or keep at most this share of the FLOPs",
        "or keep at most this share of the parameters", "or make inference this many times as fast"};
    for (int kind = 0; kind < GOAL_KIND_COUNT; kind++) {
        options->values[kind] = NAN;
        option_number(parser, goal_names[kind], &options->values[kind], kind == GOAL_SPEEDUP,
                      kind == GOAL_SPEEDUP ? 100 : 1, helps[kind]);
    }
    option_text(parser, "latency", "FILE", &options->latency,
                "for --speedup: a table measured on another machine; a new file gets this machine's");
}

bool goal_options_apply(Parser *parser, const GoalOptions *options, Goal *goal, Error *error) {
    int given = 0;
    for (int kind = 0; kind < GOAL_KIND_COUNT; kind++) {
        if (isnan(options->values[kind]))
            continue;
        if (given++)
            return FAIL_USAGE(parser, error, "--%s and --%s are two goals; give only one", goal_names[goal->kind],
                              goal_names[kind]);
        goal->kind = (GoalKind)kind;
        goal->value = options->values[kind];
    }
    return true;
}

bool goal_options_check_table(Parser *parser, const GoalOptions *options, bool for_speed, Error *error) {
    return !options->latency || for_speed ||
           FAIL_USAGE(parser, error, "--latency needs a goal of speed; add --speedup X");
}

void cut_options(Parser *parser, int *score, int *rounds) {
    option_among(parser, "score", score_words, SCORE_KIND_COUNT, score,
                 "what ranks channels (auto: gamma after sparsity; otherwise taylor, or without data share)");
    option_integer(parser, "rounds", rounds, 1, MOST_ROUNDS, "cut in this many steps (default: 1)");
}

bool check_model_name(Parser *parser, const char *out, Error *error) {
    return !(text_ends_with(out, ".onnx") || text_ends_with(out, ".pt") || darknet_is_weights(out)) ||
           FAIL_USAGE(parser, error,
                      "--out %s: this writes an Espalier model, so name it NAME.safetensors; 'espalier export' makes "
                      "ONNX and darknet files from one",
                      out);
}

void print_variants(const Variant *variants, int count) {
    VariantTable table = variants_table(variants, count);
    for (int row = 0; row < table.rows; row++) {
        printf("%-12s", table.cells[row][0]);
        for (int column = 1; column < table.columns; column++)
            printf(" %11s", table.cells[row][column]);
        putchar('\n');
    }
}

json_t *variant_json(const Variant *variant) {
    const Scores *scores = &variant->scores;
    json_t *object =
        json_pack("{so sI si sf sI sf}", "model", variant->path ? json_text(variant->path) : json_null(), "parameters",
                  (json_int_t)variant->summary.parameters, "channels", variant->summary.channels, "gflops",
                  variant->summary.gflops, "bytes", (json_int_t)variant->bytes, "latency_ms", variant->latency_ms);
    if (variant->scored)
        json_object_update_new(object, json_pack("{sf sf sf sf}", "precision", scores->precision, "recall",
                                                 scores->recall, "map50", scores->map50, "map50_95", scores->map50_95));
    return object;
}
