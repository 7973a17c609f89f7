// Separable resizing. Both methods are tables of weights; rows are blended first, since that pass vectorises whole.
#include "base/memory.h"
#include "data/codecs/format.h"

#include <math.h>
#include <string.h>

typedef float Pixel __attribute__((vector_size(16))); // RGB, and a lane that the next pixel overwrites

// Output i is the sum over t of weights[i * taps + t] times input first[i] + t.
typedef struct {
    int taps;
    int *first;
    float *weights;
} Filter;

// Input j spans j to j + 1, and takes the share of an output's window that it covers. A window one input wide gives
// bilinear weights about half-pixel centres, and one as wide as the step gives the area's mean.
static Filter filter_create(int inputs, double extent, int outputs, Resize method) {
    double step = extent / outputs, window = method == RESIZE_AREA ? fmax(step, 1) : 1;
    int taps = LESSER((int)ceil(window) + 1, inputs);
    Filter filter = {taps, NEW(int, outputs), NEW(float, (size_t)outputs *taps)};
    for (int i = 0; i < outputs; i++) {
        double centre = (i + 0.5) * step;
        double low = fmax(centre - window / 2, 0), high = fmin(centre + window / 2, inputs);
        int first = filter.first[i] = LESSER((int)low, inputs - taps);
        for (int t = 0; t < taps; t++) {
            double covered = fmin(high, first + t + 1) - fmax(low, first + t);
            filter.weights[(size_t)i * taps + t] = (float)(fmax(covered, 0) / (high - low));
        }
    }
    return filter;
}

static void blend_rows(const Image *source, const Filter *filter, int y, float *restrict blended) {
    size_t length = (size_t)source->width * 3;
    const float *weights = filter->weights + (size_t)y * filter->taps;
    const uint8_t *restrict row = source->pixels + filter->first[y] * length;
    memset(blended, 0, length * sizeof *blended);
    for (int t = 0; t < filter->taps; t++, row += length) {
        float weight = weights[t];
        if (weight == 0)
            continue;
#pragma omp simd
        for (size_t i = 0; i < length; i++)
            blended[i] += weight * (float)row[i];
    }
}

static inline void blend_columns(const float *blended, const Filter *filter, int taps, int width, float *result) {
    const float *weights = filter->weights;
    for (size_t x = 0; x < (size_t)width; x++) {
        const float *input = blended + (size_t)3 * filter->first[x];
        Pixel sum = {0.5F, 0.5F, 0.5F, 0.5F}, pixel; // so that truncation rounds
        for (int t = 0; t < taps; t++, input += 3) {
            memcpy(&pixel, input, sizeof pixel);
            sum += pixel * *weights++;
        }
        memcpy(result + 3 * x, &sum, sizeof sum);
    }
}

bool resize_part(const Image *source, double right, double bottom, int width, int height, Resize method, Image *image,
                 Error *error) {
    if (!image_create(image, width, height, error))
        return false;
    Filter across = filter_create(source->width, right, width, method);
    Filter down = filter_create(source->height, bottom, height, method);
    size_t length = (size_t)width * 3;
    float *blended = NEW(float, (size_t)source->width * 3 + 1), *result = NEW(float, length + 1);
    for (int y = 0; y < height; y++) {
        blend_rows(source, &down, y, blended);
        if (across.taps == 2) // a constant unrolls the commonest case
            blend_columns(blended, &across, 2, width, result);
        else
            blend_columns(blended, &across, across.taps, width, result);
        uint8_t *restrict row = image->pixels + y * length;
#pragma omp simd
        for (size_t i = 0; i < length; i++)
            row[i] = (uint8_t)(int)result[i];
    }
    free(blended);
    free(result);
    free(across.first);
    free(across.weights);
    free(down.first);
    free(down.weights);
    return true;
}

bool image_resize(const Image *source, int width, int height, Resize method, Image *image, Error *error) {
    if (width != source->width || height != source->height)
        return resize_part(source, source->width, source->height, width, height, method, image, error);
    if (!image_create(image, width, height, error))
        return false;
    memcpy(image->pixels, source->pixels, (size_t)width * height * 3);
    return true;
}

void image_fit(int width, int height, int size, int *fitted_width, int *fitted_height) {
    int longest = GREATER(width, height);
    *fitted_width = GREATER((int)((int64_t)width * size / longest), 1);
    *fitted_height = GREATER((int)((int64_t)height * size / longest), 1);
}
