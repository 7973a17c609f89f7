#include "train/trainer.h"

#include "base/files.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "train/checkpoint.h"
#include "train/divergence.h"
#include "train/meter.h"
#include "train/preview.h"
#include "train/sparsity.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_SKIPS = 5,              // in a row
    MOST_SCALING_SKIPS = 30,     // loss scaling finds its scale by skipping steps
    MOST_FAILED_VALIDATIONS = 3, // in a row; unsettled BN statistics can overflow for a while
};

typedef struct {
    const Workshop *workshop;
    const Recipe *recipe;
    const char *folder;
    char *best_path, *last_path, *picture_path;
    unsigned signature;

    Model *model; // holds the average, as of the last epoch
    Model *best;  // while it waits to be saved
    History history;
    int batches_done; // of the epoch after the history, when interrupted or resumed in it
    float lambda;     // of that epoch
    double next_save;

    Worker worker;
    Schedule schedule;
    Sparsity sparsity;
    Meter meter;
    Totals totals;
    int forgiven_skips;     // those that a good step has followed
    int failed_validations; // in a row: those that were not finite
} Trainer;

static int best_epoch(const Trainer *trainer) {
    return history_best(&trainer->history, sparsity_first_sparse_epoch(trainer->recipe));
}

static bool finished(const Trainer *trainer) {
    int best = best_epoch(trainer), done = trainer->history.count, patience = trainer->recipe->patience;
    return done >= trainer->recipe->epochs ||
           (patience && best >= 0 && done - 1 - best >= patience && schedule_validates(trainer->recipe, done - 1));
}

static bool open_tools(Trainer *trainer, Error *error) {
    const Workshop *workshop = trainer->workshop;
    const Recipe *recipe = trainer->recipe;
    Model *model = trainer->model;
    if (!worker_open(&trainer->worker, workshop, model, recipe, error))
        return false;
    trainer->schedule = schedule_start(recipe, loader_batch_count(trainer->worker.loader));
    if (recipe->sparsity != 0 && trainer->history.count == 0)
        sparsity_forecast(model, trainer->schedule);
    schedule_advance(&trainer->schedule, trainer->history.count);
    trainer->meter.batches = trainer->schedule.batches;
    trainer->meter.first_epoch = trainer->history.count;
    if (recipe->sparsity != 0)
        trainer->sparsity = sparsity_create(model, &workshop->goal);
    return true;
}

static bool save_best(Trainer *trainer, Error *error) {
    if (trainer->best && !model_write(trainer->best, trainer->best_path, error))
        return false;
    model_free(trainer->best);
    trainer->best = NULL;
    return true;
}

// The logs and the best model reach the disk first, so that a checkpoint never speaks of what is not there.
static bool save(Trainer *trainer, Error *error) {
    double started = clock_seconds();
    if (!save_best(trainer, error))
        return false;
    Partway partway = {trainer->batches_done, &trainer->sparsity};
    bool ok = (!trainer->history.count || logs_sync(trainer->folder, error)) && file_sync(trainer->folder, error) &&
              checkpoint_save(trainer->model, trainer->worker.stepper.engine, trainer->recipe, trainer->signature,
                              &trainer->history, partway, trainer->last_path, error) &&
              file_sync(trainer->folder, error);
    trainer->next_save = started + trainer->workshop->save_spacing * (clock_seconds() - started);
    return ok;
}

// Always fails. `skips` is 0 where it is validation that was not finite.
static bool stop_diverged(Trainer *trainer, int skips, Error *error) {
    const Workshop *workshop = trainer->workshop;
    Origin origin;
    Error ignored; // a layer that cannot be found is left unnamed
    (skips ? divergence_in_training : divergence_in_use)(&trainer->worker.stepper, workshop->device,
                                                         workshop->precision, trainer->model, &origin, &ignored);
    char what[64] = "validation gives values that are not finite";
    if (skips)
        snprintf(what, sizeof what, "the last %d steps were not finite", skips);
    return save_best(trainer, error) &&
           FAIL(error,
                "training has diverged in epoch %d: %s%s%s; the last good checkpoint is %s; start again, or finetune "
                "that, with a --rate lower than %g%s",
                trainer->history.count + (skips > 0), what, origin.text[0] ? ", starting in " : "", origin.text,
                trainer->last_path, trainer->recipe->rate,
                workshop->precision == TYPE_F32 ? "" : ", or with --precision f32");
}

// A state that may have diverged never replaces the checkpoint. Skipped steps leave that open until a good one follows.
static bool save_if_sound(Trainer *trainer, bool validated, bool *sound, Error *error) {
    *sound =
        !trainer->failed_validations && (finished(trainer) || trainer->totals.skipped_steps == trainer->forgiven_skips);
    Origin origin = {0};
    if (*sound && !validated &&
        !divergence_in_use(&trainer->worker.stepper, trainer->workshop->device, trainer->workshop->precision,
                           trainer->model, &origin, error))
        return false;
    *sound &= !origin.text[0];
    return !*sound || save(trainer, error);
}

// The only place where the steps wait for the device.
static bool read_totals(Trainer *trainer, Error *error) {
    Totals *totals = &trainer->totals;
    if (!worker_read_totals(&trainer->worker, totals, error))
        return false;
    if (totals->good_steps > 0)
        trainer->forgiven_skips = totals->skipped_steps;
    int skips = totals->skipped_steps - trainer->forgiven_skips;
    return skips < (totals->scale_patience ? MOST_SCALING_SKIPS : MOST_SKIPS) || stop_diverged(trainer, skips, error);
}

static bool restart_losses(Trainer *trainer, Error *error) {
    memset(trainer->totals.losses, 0, sizeof trainer->totals.losses);
    trainer->totals.batches = 0;
    return engine_write_totals(trainer->worker.stepper.engine, &trainer->totals, error);
}

// Always fails, so that the whole job ends.
static bool stop(Trainer *trainer, Error *error) {
    int epoch = trainer->history.count, done = trainer->batches_done;
    bool sound;
    if (!engine_save(trainer->worker.stepper.engine, STORE_AVERAGE, trainer->model->values, error) ||
        !save_if_sound(trainer, false, &sound, error))
        return false;
    if (!sound)
        return save_best(trainer, error) &&
               FAIL(error,
                    "interrupted while values were not finite, so %s stays the last good checkpoint; repeat the "
                    "command with --resume to go on from it",
                    trainer->last_path);
    return FAIL(error, "interrupted; %s is saved at step %d of epoch %d; repeat the command with --resume to go on",
                trainer->last_path, done ? done : trainer->schedule.batches, done ? epoch + 1 : epoch);
}

static bool run_steps(Trainer *trainer, Epoch *record, Error *error) {
    int epoch = trainer->history.count, skipped = trainer->totals.skipped_steps;
    const double *losses = trainer->totals.losses;
    if (!worker_align(&trainer->worker, error))
        return false;
    for (int index = 0; index < trainer->schedule.batches; index++) {
        StepSettings step = schedule_next(&trainer->schedule);
        step.sparsity = trainer->lambda;
        record->measures[MEASURE_RATE] = step.rates[GROUP_WEIGHTS];
        if (index < trainer->batches_done)
            continue;
        if (!worker_step(&trainer->worker, epoch, index, step, error) ||
            !sparsity_after_batch(&trainer->sparsity, trainer->worker.stepper.engine, error))
            return false;
        trainer->batches_done = index + 1;
        if (step.apply && interrupt_pending())
            return read_totals(trainer, error) && stop(trainer, error);
        if (!meter_due(&trainer->meter))
            continue;
        if (!read_totals(trainer, error))
            return false;
        meter_show(&trainer->meter, epoch, index + 1, (losses[0] + losses[1] + losses[2]) / trainer->totals.batches);
    }
    if (!read_totals(trainer, error))
        return false;
    meter_end_steps(&trainer->meter);
    // Rounded, since in a team the last digits depend on when the clock asked for the totals.
    for (int term = 0; term < COUNT_OF(trainer->totals.losses); term++)
        record->measures[MEASURE_BOX_LOSS + term] = rint(1e10 * losses[term] / trainer->totals.batches) / 1e10;
    if (trainer->totals.skipped_steps > skipped && !trainer->totals.scale_patience)
        log_warning("steps left out because the gradient was not finite: %d", trainer->totals.skipped_steps - skipped);
    return restart_losses(trainer, error);
}

static bool validate(Trainer *trainer, Epoch *record, Error *error) {
    if (!engine_save(trainer->worker.stepper.engine, STORE_AVERAGE, trainer->model->values, error))
        return false;
    record->measures[MEASURE_SMALL_GAMMAS] = sparsity_share(trainer->model);
    Evaluation evaluation;
    if (!schedule_validates(trainer->recipe, trainer->history.count))
        return true;
    if (!worker_validate(&trainer->worker, &evaluation, error))
        return false;
    free(evaluation.classes);
    if (!isfinite(evaluation.losses[0] + evaluation.losses[1] + evaluation.losses[2])) {
        trainer->failed_validations++;
        log_warning("validation gives values that are not finite, so this epoch's model is not saved");
        return true;
    }
    trainer->failed_validations = 0;
    memcpy(&record->measures[MEASURE_VALIDATION_BOX_LOSS], evaluation.losses, sizeof evaluation.losses);
    record->measures[MEASURE_PRECISION] = evaluation.all.precision;
    record->measures[MEASURE_RECALL] = evaluation.all.recall;
    record->measures[MEASURE_MAP50] = evaluation.all.map50;
    record->measures[MEASURE_MAP50_95] = evaluation.all.map50_95;
    return true;
}

static bool keep_epoch(const Trainer *trainer, Error *error) {
    int every = trainer->recipe->keep_every, epoch = trainer->history.count;
    if (!every || epoch % every || trainer->failed_validations)
        return true;
    char *path = text_format("%s/" EPOCH_FILE, trainer->folder, epoch);
    bool ok = model_write(trainer->model, path, error);
    free(path);
    return ok;
}

static bool prepare_sparsity(Trainer *trainer, Error *error) {
    return trainer->recipe->sparsity == 0 || sparsity_before_epoch(&trainer->sparsity, trainer->worker.stepper.engine,
                                                                   trainer->schedule, &trainer->lambda, error);
}

static bool run_epoch(Trainer *trainer, Error *error) {
    Engine *engine = trainer->worker.stepper.engine;
    Meter *meter = &trainer->meter;
    float sparsity = trainer->recipe->sparsity;
    Epoch record;
    for (int i = 0; i < MEASURE_COUNT; i++)
        record.measures[i] = NAN;
    meter_start_epoch(meter, trainer->history.count, trainer->batches_done);
    if ((!trainer->batches_done && !prepare_sparsity(trainer, error)) || !run_steps(trainer, &record, error) ||
        (sparsity == SPARSITY_AUTO && !sparsity_after_epoch(&trainer->sparsity, engine, error)) ||
        !validate(trainer, &record, error))
        return false;
    APPEND(trainer->history.epochs, trainer->history.count, record);
    trainer->batches_done = 0;
    bool best = best_epoch(trainer) == trainer->history.count - 1, sound;
    if (best) {
        model_free(trainer->best);
        trainer->best = model_copy(trainer->model);
    }
    meter_end_epoch(meter, &trainer->history, best);
    if (trainer->failed_validations >= (finished(trainer) ? 1 : MOST_FAILED_VALIDATIONS))
        return stop_diverged(trainer, 0, error);
    return logs_add(trainer->folder, &trainer->history, trainer->model, meter->images_per_second, meter->epoch_seconds,
                    error) &&
           keep_epoch(trainer, error) &&
           ((!finished(trainer) && clock_seconds() < trainer->next_save) ||
            save_if_sound(trainer, !isnan(record.measures[MEASURE_MAP50]), &sound, error));
}

static bool begin(Trainer *trainer, const Model *start, Error *error) {
    trainer->model = model_copy(start);
    trainer->model->size = trainer->recipe->size;
    return open_tools(trainer, error) && save(trainer, error) &&
           preview_draw(&trainer->worker, trainer->picture_path, error);
}

static bool resume(Trainer *trainer, Error *error) {
    Checkpoint checkpoint;
    bool ok = checkpoint_open(&checkpoint, trainer->last_path, trainer->signature, error);
    if (ok) {
        trainer->model = model_copy(checkpoint.model);
        trainer->history = checkpoint.history;
        checkpoint.history = (History){0};
        trainer->batches_done = checkpoint.batches;
        trainer->forgiven_skips = checkpoint.totals.skipped_steps;
        log_note("%s: %s after epoch %d%s", trainer->meter.stage, finished(trainer) ? "had finished" : "resuming",
                 trainer->history.count, checkpoint.batches ? " and part of the next" : "");
    }
    if (ok && !finished(trainer))
        ok = open_tools(trainer, error) && (!checkpoint.batches || prepare_sparsity(trainer, error)) &&
             checkpoint_restore(&checkpoint, trainer->worker.stepper.engine, trainer->recipe, &trainer->sparsity,
                                error) &&
             (file_exists(trainer->picture_path) || preview_draw(&trainer->worker, trainer->picture_path, error));
    checkpoint_close(&checkpoint);
    return ok;
}

static bool run_epochs(Trainer *trainer, Error *error) {
    if (!logs_start(trainer->folder, trainer->history.count, error) || !read_totals(trainer, error))
        return false;
    bool ok = true;
    interrupt_defer();
    while (ok && !finished(trainer))
        ok = run_epoch(trainer, error) && (!interrupt_pending() || stop(trainer, error));
    interrupt_allow();
    if (!ok || (interrupt_pending() && !stop(trainer, error)))
        return false;
    worker_release_team(&trainer->worker);
    if (trainer->history.count < trainer->recipe->epochs)
        log_note("stopped early: no epoch has beaten epoch %d in the %d since", best_epoch(trainer) + 1,
                 trainer->history.count - 1 - best_epoch(trainer));
    return true;
}

static void close_trainer(Trainer *trainer) {
    worker_close(&trainer->worker);
    sparsity_free(&trainer->sparsity);
    model_free(trainer->best);
    model_free(trainer->model);
    free(trainer->best_path);
    free(trainer->last_path);
    free(trainer->picture_path);
}

bool train(const Workshop *workshop, const Model *start, const Recipe *recipe, const char *stage, const char *folder,
           Trained *trained, Error *error) {
    Trainer trainer = {.workshop = workshop,
                       .recipe = recipe,
                       .folder = folder,
                       .best_path = path_join(folder, BEST_FILE),
                       .last_path = path_join(folder, LAST_FILE),
                       .picture_path = path_join(folder, BATCHES_FILE),
                       .signature = checkpoint_signature(recipe, &workshop->training, workshop->teacher),
                       .meter = {.stage = stage, .epochs = recipe->epochs, .batch = recipe->batch}};
    bool ok = folder_create(folder, error) &&
              (file_exists(trainer.last_path) ? resume(&trainer, error) : begin(&trainer, start, error)) &&
              (!workshop->starting_path || file_remove(workshop->starting_path, error)) &&
              (finished(&trainer) || run_epochs(&trainer, error));
    *trained = (Trained){ok ? model_read(trainer.best_path, error) : NULL, best_epoch(&trainer), trainer.history};
    close_trainer(&trainer);
    if (trained->best)
        return true;
    trained_free(trained);
    return false;
}

void trained_free(Trained *trained) {
    model_free(trained->best);
    free(trained->history.epochs);
    *trained = (Trained){0};
}
