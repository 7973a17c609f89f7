// Takes the place of dnnl.c in a build without oneDNN.
#include "nn/backend/cpu/convolution.h"

const Method *dnnl_method(void) {
    return NULL;
}
