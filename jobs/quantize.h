// Calibrates a model for int8, and keeps in floating point the layers that would cost too much accuracy.
#pragma once
#include "jobs/variant.h"

enum { STEERING_IMAGES = 128 };

typedef struct {
    Device *device;
    Type precision;    // of the float model, and of the layers that stay float
    Subset training;   // it calibrates and steers on a sample of these
    Subset held_out;   // scored for the report
    bool may_veto;     // whether a loss on those may send more layers back to float; never for a test split
    bool by_agreement; // the labels are the float model's own detections
    double most_drop;  // of mAP50
    int images;        // to calibrate on, at most
    uint64_t seed;
} QuantizeRequest;

typedef struct {
    Variant variants[2]; // before and after, scored on the held-out images and timed
    int calibration_count;
    bool vetoed; // the held-out images had a say in which layers stayed float
} Quantized;

// The model is a float one.
bool quantize(const Model *model, const QuantizeRequest *request, Quantized *result, Error *error);
void quantized_free(Quantized *result); // also after a failure
