// Separable resizing. Both methods are tables of weights; rows are blended first, since that pass vectorises whole.
#include "data/resize.h"

#include "base/memory.h"
#include "data/codecs/format.h"

#include <math.h>
#include <omp.h>
#include <string.h>

// Without FMA, so that both versions give the same bytes. The choice between them runs before TSan is ready for it.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ALSO_FOR_AVX2
#endif
#define INLINED static inline __attribute__((always_inline)) // its callers pass constants

typedef float Pixel __attribute__((vector_size(16))); // three colours, and a lane that the next pixel overwrites

enum { LANES = sizeof(Pixel) / sizeof(float), ROWS_AT_ONCE = 4 };

// Output i is the sum over t of weights[i * taps + t] times input first[i] + t.
typedef struct {
    int taps;
    int *first;
    float *weights;
    Reusable memory;
} Filter;

struct Resizer {
    Filter across, down;
    Reusable rows; // each thread's blended row and its result
    size_t room;   // pixels that the image holds
};

// Input j spans j to j + 1, and takes the share of an output's window that it covers. A window one input wide gives
// bilinear weights about half-pixel centres, and one as wide as the step gives the area's mean.
static void filter_plan(Filter *filter, int inputs, double extent, int outputs, Resize method) {
    double step = extent / outputs, window = method == RESIZE_AREA ? fmax(step, 1) : 1;
    bool straddles = window != step || step != floor(step);
    int taps = filter->taps = LESSER((int)ceil(window) + straddles, inputs);
    filter->first = reusable_fit(&filter->memory, outputs * (sizeof(int) + taps * sizeof(float)));
    filter->weights = (float *)(filter->first + outputs);
    for (int i = 0; i < outputs; i++) {
        double centre = (i + 0.5) * step;
        double low = GREATER(centre - window / 2, 0), high = LESSER(centre + window / 2, inputs);
        int first = filter->first[i] = LESSER((int)low, inputs - taps);
        for (int t = 0; t < taps; t++) {
            double covered = LESSER(high, first + t + 1) - GREATER(low, first + t);
            filter->weights[(size_t)i * taps + t] = (float)(GREATER(covered, 0) / (high - low));
        }
    }
}

INLINED void add_rows(const uint8_t *restrict rows, size_t stride, const float *restrict weights, int count,
                      size_t length, float *restrict blended) {
#pragma omp simd
    for (size_t i = 0; i < length; i++) {
        float sum = blended[i] + weights[0] * (float)rows[i];
        if (count > 1)
            sum += weights[1] * (float)rows[stride + i];
        if (count > 2)
            sum += weights[2] * (float)rows[2 * stride + i];
        if (count > 3)
            sum += weights[3] * (float)rows[3 * stride + i];
        blended[i] = sum;
    }
}

INLINED void blend_rows(const Pixels *source, const Filter *filter, int y, float *blended) {
    size_t length = (size_t)source->width * pixel_bytes(source->order), stride = source->stride;
    const float *weights = filter->weights + (size_t)y * filter->taps;
    int taps = filter->taps;
    while (taps > 1 && weights[taps - 1] == 0)
        taps--;
    memset(blended, 0, length * sizeof *blended);
    for (int t = 0; t < taps; t += ROWS_AT_ONCE) {
        const uint8_t *rows = source->bytes + (filter->first[y] + t) * stride;
        if (taps - t == 1)
            add_rows(rows, stride, weights + t, 1, length, blended);
        else if (taps - t == 2)
            add_rows(rows, stride, weights + t, 2, length, blended);
        else if (taps - t == 3)
            add_rows(rows, stride, weights + t, 3, length, blended);
        else
            add_rows(rows, stride, weights + t, 4, length, blended);
    }
}

static bool has_blue_first(PixelOrder order) {
    return order == PIXELS_BGR || order == PIXELS_BGRA;
}

INLINED void blend_columns(const float *blended, PixelOrder order, Filter filter, int taps, int width, float *result) {
    size_t step = pixel_bytes(order);
    for (size_t x = 0; x < (size_t)width; x++) {
        const float *input = blended + step * filter.first[x];
        Pixel sum = {0.5F, 0.5F, 0.5F, 0.5F}, pixel; // so that truncation rounds
#pragma GCC unroll 4
        for (int t = 0; t < taps; t++, input += step) {
            memcpy(&pixel, input, sizeof pixel);
            sum += pixel * *filter.weights++;
        }
        if (has_blue_first(order))
            sum = (Pixel){sum[2], sum[1], sum[0], sum[3]};
        else if (order == PIXELS_GREY)
            sum = (Pixel){sum[0], sum[0], sum[0], sum[0]};
        memcpy(result + 3 * x, &sum, sizeof sum);
    }
}

static size_t blended_floats(const Pixels *source) {
    return (size_t)source->width * pixel_bytes(source->order) + LANES;
}

// With a gap, so that threads share no cache line.
static size_t thread_floats(const Pixels *source, int width) {
    return blended_floats(source) + (size_t)width * 3 + 64;
}

ALSO_FOR_AVX2 static void resize_row(const Resizer *resizer, const Pixels *source, int y, float *blended,
                                     const Image *image) {
    float *result = blended + blended_floats(source);
    Filter across = resizer->across;
    blend_rows(source, &resizer->down, y, blended);
    if (across.taps == 2)
        blend_columns(blended, source->order, across, 2, image->width, result);
    else if (across.taps == 3)
        blend_columns(blended, source->order, across, 3, image->width, result);
    else
        blend_columns(blended, source->order, across, across.taps, image->width, result);
    size_t length = (size_t)image->width * 3;
    uint8_t *restrict row = image->pixels + y * length;
#pragma omp simd
    for (size_t i = 0; i < length; i++)
        row[i] = (uint8_t)(int)result[i];
}

INLINED void pick_colours(const uint8_t *restrict from, size_t step, int red, int green, int blue, size_t width,
                          uint8_t *restrict to) {
#pragma omp simd
    for (size_t x = 0; x < width; x++) {
        to[3 * x] = from[step * x + red];
        to[3 * x + 1] = from[step * x + green];
        to[3 * x + 2] = from[step * x + blue];
    }
}

ALSO_FOR_AVX2 static void reorder_row(const Pixels *source, int y, const Image *image) {
    size_t width = image->width;
    const uint8_t *from = source->bytes + y * source->stride;
    uint8_t *to = image->pixels + y * width * 3;
    if (source->order == PIXELS_RGB)
        memcpy(to, from, width * 3);
    else if (source->order == PIXELS_BGR)
        pick_colours(from, 3, 2, 1, 0, width, to);
    else if (source->order == PIXELS_RGBA)
        pick_colours(from, 4, 0, 1, 2, width, to);
    else if (source->order == PIXELS_BGRA)
        pick_colours(from, 4, 2, 1, 0, width, to);
    else
        pick_colours(from, 1, 0, 0, 0, width, to);
}

Resizer *resizer_create(void) {
    return NEW(Resizer, 1);
}

void resizer_free(Resizer *resizer) {
    if (!resizer)
        return;
    free(resizer->across.memory.bytes);
    free(resizer->down.memory.bytes);
    free(resizer->rows.bytes);
    free(resizer);
}

static bool fit_image(Resizer *resizer, int width, int height, Image *image, Error *error) {
    size_t needed = (size_t)width * height;
    if (image->pixels && needed <= resizer->room) {
        *image = (Image){width, height, image->pixels};
        return true;
    }
    free(image->pixels);
    resizer->room = needed;
    return image_create(image, width, height, error);
}

bool resizer_run(Resizer *resizer, const Pixels *source, int width, int height, Image *image, Error *error) {
    if (!fit_image(resizer, width, height, image, error))
        return false;
    if (width == source->width && height == source->height) {
        for (int y = 0; y < height; y++)
            reorder_row(source, y, image);
        return true;
    }
    filter_plan(&resizer->across, source->width, source->width, width, RESIZE_AREA);
    filter_plan(&resizer->down, source->height, source->height, height, RESIZE_AREA);
    // Room for the widest pixels, so that a change of order allocates nothing either.
    size_t floats = thread_floats(&(Pixels){.width = source->width, .order = PIXELS_RGBA}, width);
    float *rows = reusable_fit(&resizer->rows, omp_get_max_threads() * floats * sizeof(float));
#pragma omp parallel for
    for (int y = 0; y < height; y++)
        resize_row(resizer, source, y, rows + omp_get_thread_num() * floats, image);
    return true;
}

bool resize_part(const Image *source, double right, double bottom, int width, int height, Resize method, Image *image,
                 Error *error) {
    if (!image_create(image, width, height, error))
        return false;
    Pixels pixels = pixels_of_image(source);
    Resizer *resizer = resizer_create();
    filter_plan(&resizer->across, source->width, right, width, method);
    filter_plan(&resizer->down, source->height, bottom, height, method);
    float *rows = reusable_fit(&resizer->rows, thread_floats(&pixels, width) * sizeof(float));
    for (int y = 0; y < height; y++)
        resize_row(resizer, &pixels, y, rows, image);
    resizer_free(resizer);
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
