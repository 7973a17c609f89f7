// The small darknet networks of tests/darknet.
#pragma once
#include "nn/model.h"

// "tiny" or "csp", of two classes, with values from selftest_scramble.
Model *darknet_model(const char *name);
