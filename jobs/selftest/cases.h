// The table of op cases, and the builders that turn a case into a trial.
#pragma once
#include "jobs/selftest/trial.h"

// The trial comes with its call's kind and attributes set.
typedef void Builder(Trial *trial, const Case *entry);

typedef struct {
    const Case *cases;
    int count;
} CaseList;

typedef struct {
    const char *name;
    OpKind kind;
    Builder *build;    // NULL for compose, which is not a call
    CaseList lists[2]; // often one that it shares with its gradient, and one of its own
} Family;

const Family *family_at(int index); // NULL after the last

Builder build_pixels, build_conv, build_conv_input_gradient, build_conv_weight_gradient;
Builder build_batchnorm, build_batchnorm_gradient, build_activation, build_activation_gradient, build_add;
Builder build_maxpool, build_maxpool_gradient, build_upsample, build_upsample_gradient;
Builder build_loss, build_optimize, build_detect;

bool compose_case_run(Device *device, const Case *entry, Error *error);
