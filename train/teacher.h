#pragma once
#include "nn/model.h"

// Fails, naming the difference, unless the two models' heads mean the same: their classes, strides and anchors.
bool teacher_check(const Model *teacher, const Model *student, Error *error);

// Replaces a teacher that has the student's classes in another order or letter case by one that has them as the
// student does. Any other is left to teacher_check. `path` is the teacher's, for messages.
bool teacher_sort_classes(Model **teacher, const char *path, const Model *student, Error *error);
