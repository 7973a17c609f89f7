// Runs a model at one input shape, for one purpose, on one device.
#pragma once
#include "nn/backend/backend.h"
#include "nn/model.h"

typedef enum {
    PURPOSE_HEADS,     // the raw heads
    PURPOSE_DETECT,    // boxes after NMS; with `most_targets`, also the loss
    PURPOSE_TRAIN,     // forward, loss, backward and the optimiser
    PURPOSE_CALIBRATE, // forward on batch statistics, which replace the running ones in STORE_VALUES
    PURPOSE_EXPLAIN,   // forward as in detection; engine_explain then carries gradients back to the watched layers
} Purpose;

// Passes that only make it faster or smaller, which tests turn off.
enum {
    PASS_FOLD = 1,
    PASS_STEM = 2,
    PASS_PAD = 4,
    PASS_SIBLINGS = 8,
    PASS_FUSE = 16,
    PASS_DEAD = 32,
    PASS_ALIAS = 64,
    PASS_REUSE = 128,
    PASS_ALL = 255
};

typedef struct {
    Purpose purpose;
    int batch, height, width;
    Type precision;
    unsigned skipped_passes;
    bool keep_heads;   // for engine_read_head; always so for HEADS and EXPLAIN
    bool long_running; // it will run thousands of times, so a device may spend seconds on tuning; training always may

    DetectSettings detect;

    // Training. Parameters marked frozen in the model's graph are left as they are.
    LossSettings loss;
    Optimizer optimizer;
    int most_targets;
    // NULL for none. Each run first runs it on the same pixels. It has the same `Heads`, and outlives the engine.
    const Model *teacher;
    DistillSettings distill;
    Sharing sharing; // with a team, `batch` counts only this process's images, and all of them run together

    // Explaining: indices of tensors in the model's graph.
    const int *watched;
    int watched_count;
} EngineOptions;

typedef struct Engine Engine;

// Starts with the model's values, which a training engine also takes as its average. The model must outlive it.
Engine *engine_create(Device *device, const Model *model, const EngineOptions *options, Error *error);
void engine_free(Engine *engine);

// The device memory that engine_create would need, from the plan alone.
bool engine_measure(Device *device, const Model *model, const EngineOptions *options, size_t *bytes, Error *error);

// Both take buffers in the model's layout. Only engines that train or calibrate can save.
bool engine_load(Engine *engine, Store store, const float *values, Error *error);
bool engine_save(Engine *engine, Store store, float *values, Error *error);
// Leaves out the trained weights, and so is quick enough for every step.
bool engine_save_vectors(Engine *engine, Store store, float *values, Error *error);

// Every process of the team calls it, and takes over all that decides the leader's next steps.
bool engine_follow_leader(Engine *engine, Error *error);

// The input: `batch` compositions, or [batch][height][width][3] bytes. It stays until it is set again.
bool engine_compose(Engine *engine, const Composition *compositions, Error *error);
bool engine_write_pixels(Engine *engine, const uint8_t *pixels, Error *error);
bool engine_read_pixels(Engine *engine, uint8_t *pixels, Error *error);

// Training: what the next run uses. Both stay until they are set again.
bool engine_set_targets(Engine *engine, const Target *targets, int count, Error *error);
bool engine_set_step(Engine *engine, const StepSettings *step, Error *error);

// May return before the device has finished; reading a result waits for it.
bool engine_run(Engine *engine, Error *error);

bool engine_read_totals(Engine *engine, Totals *totals, Error *error);
bool engine_write_totals(Engine *engine, const Totals *totals, Error *error);

// [batch][most_detections], and [batch].
bool engine_read_detections(Engine *engine, Detection *detections, int *counts, Error *error);

// Heads are dense, and without padding.
Shape engine_head_shape(const Engine *engine, int level);
bool engine_read_head(Engine *engine, int level, float *values, Error *error);

// After engine_run, and as often as wanted. `head_gradients` has one array for each level, or NULL for zeros.
bool engine_explain(Engine *engine, const float *const *head_gradients, Error *error);

// A watched tensor may have extra channels, in which the gradient is zero. Either target may be NULL.
Shape engine_watched_shape(const Engine *engine, int index);
bool engine_read_watched(Engine *engine, int index, float *values, float *gradients, Error *error);

// The calls of a run, with the graph that they were made from (one for each node), and a run that times each.
const Graph *engine_graph(const Engine *engine);
bool engine_profile(Engine *engine, double *seconds, Error *error);
