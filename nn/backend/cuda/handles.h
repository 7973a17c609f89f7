#pragma once
#include "nn/backend/cuda/libraries.h"

#include <cublasLt.h>
#include <cudnn.h>

struct Libraries {
    cudnnHandle_t cudnn;
    cublasLtHandle_t cublas;
};
