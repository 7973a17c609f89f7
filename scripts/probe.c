// Drives the engine and the trainer's schedule on given batches, in float32, for compare_with_references.py.
//
//   probe build CFG FOLDER      writes built.safetensors, for 80 classes, with every value zero
//   probe heads MODEL FOLDER    writes head0.f32, head1.f32, ... ([batch][height][width][channels])
//   probe train MODEL FOLDER    prints a line of JSON for each batch, and writes gradients.safetensors (of the
//                               first batch), values.safetensors and average.safetensors (after the last)
//
// FOLDER/batches.bin holds a Plan, then for each batch its pixels, an int and that many Targets.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/engine.h"
#include "nn/formats/model_file.h"
#include "train/schedule.h"

#include <stdio.h>
#include <string.h>

enum { MOST_TARGETS = 1024 };

typedef struct {
    int size, batch, batch_count, epochs, batches_an_epoch;
} Plan;

typedef struct {
    const char *folder;
    FILE *batches;
    Plan plan;
    Model *model;
    Engine *engine;
} Probe;

static bool take(Probe *probe, void *target, size_t size, Error *error) {
    return (probe->batches && fread(target, 1, size, probe->batches) == size) ||
           FAIL(error, "%s/batches.bin: is missing or cut short", probe->folder);
}

static bool feed_pixels(Probe *probe, Error *error) {
    size_t size = shape_count((Shape){probe->plan.batch, probe->plan.size, probe->plan.size, 3});
    uint8_t *pixels = NEW(uint8_t, size);
    bool ok = take(probe, pixels, size, error) && engine_write_pixels(probe->engine, pixels, error);
    free(pixels);
    return ok;
}

static bool feed_targets(Probe *probe, Error *error) {
    static Target targets[MOST_TARGETS];
    int count;
    if (!take(probe, &count, sizeof count, error))
        return false;
    if (count < 0 || count > MOST_TARGETS)
        return FAIL(error, "a batch has %d labels, over the limit of %d", count, MOST_TARGETS);
    return take(probe, targets, count * sizeof *targets, error) &&
           engine_set_targets(probe->engine, targets, count, error);
}

static bool dump_heads(Probe *probe, Error *error) {
    bool ok = feed_pixels(probe, error) && engine_run(probe->engine, error);
    for (int level = 0; ok && level < probe->model->graph.heads.level_count; level++) {
        size_t count = shape_count(engine_head_shape(probe->engine, level));
        float *values = NEW(float, count);
        char *path = text_format("%s/head%d.f32", probe->folder, level);
        ok = engine_read_head(probe->engine, level, values, error) &&
             file_write(path, values, count * sizeof *values, error);
        free(path);
        free(values);
    }
    return ok;
}

static bool dump_store(Probe *probe, Store store, const char *name, Error *error) {
    Model *copy = model_copy(probe->model);
    char *path = path_join(probe->folder, name);
    bool ok = engine_save(probe->engine, store, copy->values, error) && model_write(copy, path, error);
    free(path);
    model_free(copy);
    return ok;
}

// The losses that it prints are summed over the batches so far.
static bool dump_training(Probe *probe, const Recipe *recipe, Error *error) {
    Schedule schedule = schedule_start(recipe, probe->plan.batches_an_epoch);
    for (int i = 0; i < probe->plan.batch_count; i++) {
        StepSettings step = schedule_next(&schedule);
        Totals totals;
        if (!feed_pixels(probe, error) || !feed_targets(probe, error) ||
            !engine_set_step(probe->engine, &step, error) || !engine_run(probe->engine, error) ||
            !engine_read_totals(probe->engine, &totals, error) ||
            (i == 0 && !dump_store(probe, STORE_GRADIENTS, "gradients.safetensors", error)))
            return false;
        printf("{\"stepped\": %s, \"losses\": [%.12g, %.12g, %.12g], \"norm\": %.9g}\n", step.apply ? "true" : "false",
               totals.losses[0], totals.losses[1], totals.losses[2], totals.gradient_norm);
    }
    return dump_store(probe, STORE_VALUES, "values.safetensors", error) &&
           dump_store(probe, STORE_AVERAGE, "average.safetensors", error);
}

// The script starts the probe in the repository's root.
#define REFERENCE_RECIPE "cfg/reference.cfg"

static bool run(Probe *probe, Device *device, bool train, Error *error) {
    Recipe recipe = recipe_defaults();
    if (!recipe_read(&recipe, REFERENCE_RECIPE, error))
        return false;
    recipe.batch = probe->plan.batch;
    recipe.epochs = probe->plan.epochs;
    EngineOptions options = {.purpose = train ? PURPOSE_TRAIN : PURPOSE_HEADS,
                             .batch = probe->plan.batch,
                             .height = probe->plan.size,
                             .width = probe->plan.size,
                             .precision = TYPE_F32,
                             .loss = recipe_loss(&recipe, &probe->model->graph.heads, probe->plan.size),
                             .optimizer = recipe.optimizer,
                             .most_targets = MOST_TARGETS};
    probe->engine = engine_create(device, probe->model, &options, error);
    if (!probe->engine)
        return false;
    bool ok = train ? dump_training(probe, &recipe, error) : dump_heads(probe, error);
    engine_free(probe->engine);
    return ok;
}

static bool build(const char *cfg_path, const char *folder, Error *error) {
    Cfg *cfg = cfg_read(cfg_path, error);
    Model *model = cfg ? model_build(cfg, 80, NULL, error) : NULL;
    char *path = path_join(folder, "built.safetensors");
    bool ok = model && model_write(model, path, error);
    if (!ok)
        fprintf(stderr, "probe: %s\n", error->message);
    free(path);
    model_free(model);
    cfg_free(cfg);
    return ok;
}

int main(int count, char **words) {
    Error error;
    if (count == 4 && strcmp(words[1], "build") == 0)
        return build(words[2], words[3], &error) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (count != 4 || (strcmp(words[1], "heads") != 0 && strcmp(words[1], "train") != 0)) {
        fputs("usage: probe build|heads|train CFG|MODEL FOLDER\n", stderr);
        return 2;
    }
    char *path = path_join(words[3], "batches.bin");
    Probe probe = {.folder = words[3], .batches = fopen(path, "rbe"), .model = model_read(words[2], &error)};
    Device *device = probe.model ? cpu_open(0, NULL, &error) : NULL;
    bool ok = device && take(&probe, &probe.plan, sizeof probe.plan, &error) &&
              run(&probe, device, strcmp(words[1], "train") == 0, &error);
    if (!ok)
        fprintf(stderr, "probe: %s\n", error.message);
    if (device)
        device->close(device);
    model_free(probe.model);
    if (probe.batches)
        fclose(probe.batches);
    free(path);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
