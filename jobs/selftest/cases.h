// The table of op cases, and the functions that turn a case into a trial.
#pragma once
#include "jobs/selftest/trial.h"

// The trial comes with its call's kind and attributes set.
typedef void Preparer(Trial *trial, const Case *entry);

typedef struct {
    const Case *cases;
    int count;
} CaseList;

typedef struct {
    const char *name;
    OpKind kind;
    Preparer *prepare; // NULL for compose, which is not a call
    CaseList lists[2]; // often one that it shares with its gradient, and one of its own
} Family;

const Family *family_at(int index); // NULL after the last

Preparer prepare_pixels, prepare_conv, prepare_conv_input_gradient, prepare_conv_weight_gradient;
Preparer prepare_batchnorm, prepare_batchnorm_gradient, prepare_activation, prepare_activation_gradient, prepare_add;
Preparer prepare_maxpool, prepare_maxpool_gradient, prepare_upsample, prepare_upsample_gradient;
Preparer prepare_reduce, prepare_broadcast, prepare_sample, prepare_sample_gradient;
Preparer prepare_integers; // for OP_CONV and OP_REQUANTIZE
Preparer prepare_loss, prepare_distill, prepare_optimize, prepare_detect;

Shape window_output(Shape input, Attributes window);

bool compose_case_run(Device *device, const Case *entry, Error *error);
