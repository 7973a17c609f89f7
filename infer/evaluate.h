#pragma once
#include "data/split.h"
#include "infer/scorer.h"
#include "infer/tiles.h"

typedef struct {
    int size;
    Type precision;
    float confidence, iou; // 0.001 and 0.6 by default
    Protocol protocol;
    int most_detections;      // that count in an image, of any classes; 0 for the protocol's own limits
    const Tags *by;           // if set, the evaluation has a part for each of their values; they must outlive it
    size_t cache_bytes;       // of resized images, kept between runs
    int threads;              // that decode images; 0 for as many as the network uses
    const LossSettings *loss; // if set, the training loss is measured too; read once, at the start
    Tiling tiling; // with tiles there is no loss, and without `most_detections` the usual limit is each tile's

    // If set, all its processes run an evaluator, each on a share of the images. Only the leader's result is whole.
    Team *team;

    // If set, it is given each image's detections, in no particular order of images.
    void (*observe)(void *observer, const Sample *sample, Detections found);
    void *observer;
} EvaluatorOptions;

EvaluatorOptions evaluator_defaults(int size, Type precision);

// Scores one architecture on one subset, again and again: images and engines are kept. Classes are matched by name.
// The model and the data set must outlive it.
typedef struct Evaluator Evaluator;

Evaluator *evaluator_create(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
                            Error *error);
bool evaluator_run(Evaluator *evaluator, const float *values, Evaluation *evaluation, Error *error);
void evaluator_free(Evaluator *evaluator);

// The three in one, keeping neither images nor engines.
bool evaluate(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
              Evaluation *evaluation, Error *error);
