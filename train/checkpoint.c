#include "train/checkpoint.h"

#include "base/memory.h"
#include "base/text.h"

#include <glib.h>
#include <string.h>
#include <zlib.h>

#define PARTWAY "partway"

// Those that the run has, in this order. The penalty records which channels `auto` has chosen.
static int list_stores(const Recipe *recipe, Store *stores) {
    int count = 0;
    stores[count++] = STORE_VALUES;
    stores[count++] = STORE_VELOCITY;
    if (recipe->optimizer == OPTIMIZER_ADAMW)
        stores[count++] = STORE_SQUARES;
    if (recipe->sparsity == SPARSITY_AUTO)
        stores[count++] = STORE_PENALTY;
    return count;
}

static unsigned sign(unsigned signature, const void *bytes, size_t size) {
    return (unsigned)crc32_z(signature, bytes, size);
}

unsigned checkpoint_signature(const Recipe *recipe, const Subset *training, const Model *teacher) {
    char *text = recipe_identity(recipe);
    unsigned signature = sign(0, text, strlen(text));
    free(text);
    if (teacher) {
        signature = sign(signature, teacher->cfg, strlen(teacher->cfg));
        signature = sign(signature, teacher->values, teacher->graph.value_count * sizeof *teacher->values);
    }
    for (int i = 0; i < training->count; i++) {
        const Sample *sample = subset_sample(training, i);
        signature = sign(signature, sample->name, strlen(sample->name));
        for (int l = 0; l < sample->label_count; l++) {
            signature = sign(signature, &sample->labels[l].box, sizeof(Box));
            signature = sign(signature, &sample->labels[l].class_index, sizeof(int));
        }
    }
    return signature;
}

// Automatic sparsity reads the vectors as they were when the epoch began, and sums scores over its batches.
static void print_partway(GString *text, Partway partway, const Totals *totals, const Recipe *recipe) {
    const Sparsity *sparsity = partway.sparsity;
    g_string_append_printf(text, PARTWAY " %d %d %.17g %.17g %.17g", partway.batches, totals->batches,
                           totals->losses[0], totals->losses[1], totals->losses[2]);
    if (recipe->sparsity != SPARSITY_AUTO)
        return;
    g_string_append_printf(text, " %d", sparsity->scored_batches);
    const Graph *graph = &sparsity->model->graph;
    for (const Parameter *vector = graph->parameters; vector != graph->parameters + graph->parameter_count; vector++)
        for (size_t i = 0; vector->role != ROLE_WEIGHT && i < shape_count(vector->shape); i++)
            g_string_append_printf(text, " %.9g %.9g", sparsity->model->values[vector->offset + i],
                                   sparsity->scores[vector->offset + i]);
}

// Cuts that part off the state, if it has one.
static void parse_partway(Checkpoint *checkpoint) {
    char *rest = strstr(checkpoint->extras.state, PARTWAY);
    if (!rest)
        return;
    *rest = 0;
    checkpoint->batches = (int)strtol(rest + strlen(PARTWAY), &rest, 10);
    checkpoint->totals.batches = (int)strtol(rest, &rest, 10);
    for (int term = 0; term < COUNT_OF(checkpoint->totals.losses); term++)
        checkpoint->totals.losses[term] = strtod(rest, &rest);
    checkpoint->choosing = rest;
}

static bool restore_choosing(const char *text, Sparsity *sparsity, Engine *engine, Error *error) {
    char *rest;
    sparsity->scored_batches = (int)strtol(text, &rest, 10);
    const Graph *graph = &sparsity->model->graph;
    for (const Parameter *vector = graph->parameters; vector != graph->parameters + graph->parameter_count; vector++)
        for (size_t i = 0; vector->role != ROLE_WEIGHT && i < shape_count(vector->shape); i++) {
            sparsity->model->values[vector->offset + i] = strtof(rest, &rest);
            sparsity->scores[vector->offset + i] = strtof(rest, &rest);
        }
    return engine_save_vectors(engine, STORE_PENALTY, sparsity->penalty, error);
}

bool checkpoint_save(const Model *model, Engine *engine, const Recipe *recipe, unsigned signature,
                     const History *history, Partway partway, const char *path, Error *error) {
    Totals totals;
    if (!engine_read_totals(engine, &totals, error))
        return false;
    Store stores[MOST_EXTRA_BUFFERS];
    char *epochs = history_print(history);
    GString *state = g_string_new("");
    g_string_printf(state, "%u %.9g %d %d\n%s", signature, totals.loss_scale, totals.good_steps, totals.skipped_steps,
                    epochs);
    if (partway.batches)
        print_partway(state, partway, &totals, recipe);
    Extras extras = {.state = text_copy(state->str), .buffer_count = list_stores(recipe, stores)};
    g_string_free(state, true);
    free(epochs);
    bool ok = true;
    for (int i = 0; i < extras.buffer_count; i++) {
        extras.buffers[i] = NEW(float, model->graph.value_count);
        ok = ok && engine_save(engine, stores[i], extras.buffers[i], error);
    }
    ok = ok && checkpoint_write(model, &extras, path, error);
    extras_free(&extras);
    return ok;
}

bool checkpoint_open(Checkpoint *checkpoint, const char *path, unsigned signature, Error *error) {
    *checkpoint = (Checkpoint){0};
    checkpoint->model = checkpoint_read(path, &checkpoint->extras, error);
    if (!checkpoint->model)
        return false;
    parse_partway(checkpoint);
    char *rest;
    if (strtoul(checkpoint->extras.state, &rest, 10) != signature)
        return FAIL(error,
                    "%s: was trained on other images or labels, or with another recipe, --teacher or command, so it "
                    "cannot be resumed; 'espalier finetune' can start a new run from it",
                    path);
    checkpoint->totals.loss_scale = strtof(rest, &rest);
    checkpoint->totals.good_steps = (int)strtol(rest, &rest, 10);
    checkpoint->totals.skipped_steps = (int)strtol(rest, &rest, 10);
    return history_parse(rest, &checkpoint->history) ||
           FAIL(error, "%s: its training state is damaged; 'espalier finetune' can start a new run from it", path);
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (checkpoint->model) {
        model_free(checkpoint->model);
        extras_free(&checkpoint->extras);
    }
    free(checkpoint->history.epochs);
    *checkpoint = (Checkpoint){0};
}

bool checkpoint_restore(const Checkpoint *checkpoint, Engine *engine, const Recipe *recipe, Sparsity *sparsity,
                        Error *error) {
    Store stores[MOST_EXTRA_BUFFERS];
    for (int i = 0, count = list_stores(recipe, stores); i < LESSER(checkpoint->extras.buffer_count, count); i++)
        if (!engine_load(engine, stores[i], checkpoint->extras.buffers[i], error))
            return false;
    Totals totals;
    if (!engine_read_totals(engine, &totals, error))
        return false;
    // The checkpoint may come from a device with another need for loss scaling.
    if (totals.scale_patience)
        totals.loss_scale = checkpoint->totals.loss_scale;
    totals.good_steps = checkpoint->totals.good_steps;
    totals.skipped_steps = checkpoint->totals.skipped_steps;
    totals.batches = checkpoint->totals.batches;
    memcpy(totals.losses, checkpoint->totals.losses, sizeof totals.losses);
    return engine_write_totals(engine, &totals, error) &&
           (!checkpoint->batches || recipe->sparsity != SPARSITY_AUTO ||
            restore_choosing(checkpoint->choosing, sparsity, engine, error));
}
