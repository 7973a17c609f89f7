#include "nn/graph/tensor.h"

#include <stdint.h>
#include <string.h>

// Extended floating types are a GNU extension in C11.
__extension__ typedef _Float16 Half;

// Without an instruction for it, the compiler's conversion is a slow call. Here it serves only what is not normal.
static float half_load(const Half *half) {
    uint16_t bits;
    memcpy(&bits, half, sizeof bits);
    uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude < 0x400 || magnitude >= 0x7C00)
        return *half;
    uint32_t single = (bits & 0x8000U) << 16 | ((magnitude << 13) + ((127 - 15) << 23));
    float value;
    memcpy(&value, &single, sizeof value);
    return value;
}

double type_load(Type type, const void *data, size_t index) {
    switch (type) {
    case TYPE_F32:
        return ((const float *)data)[index];
    case TYPE_F64:
        return ((const double *)data)[index];
    case TYPE_F16:
        return half_load((const Half *)data + index);
    case TYPE_BF16: {
        uint32_t bits = (uint32_t)((const uint16_t *)data)[index] << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    default:
        return ((const uint8_t *)data)[index];
    }
}

void type_load_floats(Type type, const void *data, size_t first, int count, float *values) {
    if (type == TYPE_F32) {
        memcpy(values, (const float *)data + first, count * sizeof *values);
    } else if (type == TYPE_BF16) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            values[i] = (union {
                            uint32_t bits;
                            float value;
                        }){(uint32_t)((const uint16_t *)data)[first + i] << 16}
                            .value;
    } else {
        for (int i = 0; i < count; i++)
            values[i] = (float)type_load(type, data, first + i);
    }
}

void type_store(Type type, void *data, size_t index, double value) {
    float single = (float)value;
    uint32_t bits;
    switch (type) {
    case TYPE_F32:
        ((float *)data)[index] = single;
        break;
    case TYPE_F64:
        ((double *)data)[index] = value;
        break;
    case TYPE_F16:
        ((Half *)data)[index] = (Half)single;
        break;
    case TYPE_BF16:
        memcpy(&bits, &single, sizeof bits);
        ((uint16_t *)data)[index] = single != single ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
        break;
    default:
        ((uint8_t *)data)[index] = (uint8_t)value;
    }
}

const char *type_name(Type type) {
    static const char *const names[] = {
        [TYPE_F32] = "f32", [TYPE_BF16] = "bf16", [TYPE_F16] = "f16", [TYPE_F64] = "f64", [TYPE_U8] = "u8"};
    return names[type];
}
