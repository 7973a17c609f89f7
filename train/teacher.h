#pragma once
#include "nn/model.h"

// Fails, naming the difference, unless the two models' heads mean the same: their classes, strides and anchors.
bool teacher_check(const Model *teacher, const Model *student, Error *error);
