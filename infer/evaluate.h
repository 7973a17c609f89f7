#pragma once
#include "data/split.h"
#include "nn/engine.h"

typedef enum { PROTOCOL_COCO, PROTOCOL_YOLOV5, PROTOCOL_VOC } Protocol;

typedef struct {
    double precision, recall, f1, map50, map50_95;
    int label_count;
} Scores;

typedef struct {
    Scores all;
    Scores *classes; // in the model's order; the caller frees it
    int image_count;
} Evaluation;

typedef struct {
    int size;
    Type precision;
    float confidence, iou; // 0.001 and 0.6 by default
    Protocol protocol;
    size_t cache_bytes; // of resized images, kept between runs
} EvaluatorOptions;

EvaluatorOptions evaluator_defaults(int size, Type precision);

// Scores one architecture on one subset, again and again: images and engines are kept. Classes are matched by name.
typedef struct Evaluator Evaluator;

Evaluator *evaluator_create(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
                            Error *error);
bool evaluator_run(Evaluator *evaluator, const float *values, Evaluation *evaluation, Error *error);
void evaluator_free(Evaluator *evaluator);

// The three in one.
bool evaluate(Device *device, const Model *model, const Subset *samples, const EvaluatorOptions *options,
              Evaluation *evaluation, Error *error);
