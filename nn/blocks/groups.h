#pragma once
#include "nn/blocks/builder.h"

enum { GROUPS_DEPTHWISE = 0 };

int read_groups(Builder *builder); // a count, or GROUPS_DEPTHWISE

// A whole [conv] layer, in any number of groups: convolution, BN or else a bias, and the activation. It reads filters=.
int build_convolution(Builder *builder, int x, int groups, Attributes window, bool normalized);
