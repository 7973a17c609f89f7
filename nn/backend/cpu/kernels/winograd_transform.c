// Winograd's transforms. Each is written for one axis, and applied down the columns of a tile and then along its rows.
#include "nn/backend/cpu/kernels/winograd.h"
#include "nn/math/activation.h"

enum { MOST_POINTS = 9, LAST = AXIS_WEIGHTS - 1, TILES_AT_ONCE = 4 };

// PLAIN is stride 1, forward or backward. SPREAD is the input gradient of stride 2: five dy give eight dx.
typedef enum { PLAIN, STRIDED, SPREAD, PLAIN_DY, STRIDED_DY } Form;

// Along an axis: the pixels that a tile reads, from one tile's to the next one's, and before the first tile.
typedef struct {
    int size, step, pad;
} Window;

FORMULA bool is_strided(Form form) {
    return form != PLAIN && form != PLAIN_DY;
}

FORMULA Window window_of(Form form) {
    if (form == PLAIN)
        return (Window){TILE + 2, TILE, 1};
    if (form == STRIDED)
        return (Window){2 * TILE + 1, 2 * TILE, 1};
    return (Window){form == SPREAD ? TILE + 1 : TILE, TILE, 0};
}

// The polynomial whose roots are the four finite points, with pixels in place of the even powers.
FORMULA Real vanishing(Real first, Real third, Real fifth) {
    return fifth - (NEAR * NEAR + FAR * FAR) * third + (NEAR * NEAR * FAR * FAR) * first;
}

FORMULA void five_from_source(const Real *in, ptrdiff_t step, Real *out) {
    Real near_even = in[2 * step] - FAR * FAR * in[0], near_odd = in[3 * step] - FAR * FAR * in[step];
    Real far_even = in[2 * step] - NEAR * NEAR * in[0], far_odd = in[3 * step] - NEAR * NEAR * in[step];
    out[0] = near_odd + NEAR * near_even;
    out[1] = near_odd - NEAR * near_even;
    out[2] = far_odd + FAR * far_even;
    out[3] = far_odd - FAR * far_even;
    out[4] = vanishing(in[0], in[2 * step], in[4 * step]);
}

FORMULA void five_from_target(const Real *in, Real *out) {
    Real near_even = in[0] + NEAR * NEAR * in[2], near_odd = in[1] + NEAR * NEAR * in[3];
    Real far_even = in[0] + FAR * FAR * in[2], far_odd = in[1] + FAR * FAR * in[3];
    out[0] = near_even + NEAR * near_odd;
    out[1] = near_even - NEAR * near_odd;
    out[2] = far_even + FAR * far_odd;
    out[3] = far_even - FAR * far_odd;
    out[4] = in[3];
}

FORMULA void to_points(Form form, const Real *in, Real *out) {
    if (form == PLAIN_DY || form == STRIDED_DY)
        five_from_target(in, out);
    else
        five_from_source(in + (form == PLAIN), form == STRIDED ? 2 : 1, out);
    UNROLLED (i, axis_copies(is_strided(form), LAST))
        out[LAST + i] = form == PLAIN ? vanishing(in[0], in[2], in[4]) : in[form == STRIDED ? 2 * i + 1 : i];
}

FORMULA void from_points(Form form, const Real *in, Real *out) {
    Real near_sum = in[0] + in[1], near_difference = in[0] - in[1];
    Real far_sum = in[2] + in[3], far_difference = in[2] - in[3];
    Real four[TILE] = {near_sum + far_sum, NEAR * near_difference + FAR * far_difference,
                       NEAR * NEAR * near_sum + FAR * FAR * far_sum,
                       in[4] + NEAR * NEAR * NEAR * near_difference + FAR * FAR * FAR * far_difference};
    UNROLLED (i, TILE)
        if (form == SPREAD) {
            *out++ = in[LAST + i];
            *out++ = four[i];
        } else {
            *out++ = form == STRIDED || i == 0 ? four[i] + in[LAST + i] : four[i];
        }
}

// `index` counts the block's vectors of channels, and the tiles within each.
FORMULA Real *point_at(Form form, const Block *block, size_t index, int y, int x) {
    bool strided = is_strided(form);
    int weight_y = LESSER(y, LAST), weight_x = LESSER(x, LAST), weight = weight_y * AXIS_WEIGHTS + weight_x;
    int copy = (y - weight_y) * axis_copies(strided, weight_x) + x - weight_x;
    return block_matrix(block, strided, weight) + index * weight_copies(strided, weight) + copy;
}

// One vector of channels, of a square of pixels.
typedef struct {
    const float *first;
    size_t line_step, step;
} Patch;

// Whole vectors are read even where channels are fewer, so they must end before the view does.
static bool lies_inside(const View *view, Point corner, int size) {
    Shape shape = view->shape;
    if (corner.y < 0 || corner.x < 0 || corner.y + size > shape.height || corner.x + size > shape.width)
        return false;
    size_t after = shape_rows(shape) - 1 - view_row_at(view, corner.image, corner.y + size - 1, corner.x + size - 1);
    return after * view->stride + shape.channels >= (size_t)ROUND_UP(shape.channels, LANES);
}

FORMULA Patch copy_patch(const View *view, Point corner, int size, int channel, Real *copy) {
    Shape shape = view->shape;
    Real *next = copy;
    for (int y = corner.y; y < corner.y + size; y++) {
        size_t width = y >= 0 && y < shape.height ? shape.width : 0;
        const float *line = (const float *)view_row(view, view_row_at(view, corner.image, width ? y : 0, 0)) + channel;
        UNROLLED (i, size) {
            size_t x = corner.x + i; // wraps round to the left of the image
            *next++ = x < width ? floats_load(line + x * view->stride, shape.channels - channel) : real_of(0);
        }
    }
    return (Patch){(const float *)copy, (size_t)size * LANES, LANES};
}

FORMULA void transform_patch(Form form, Patch patch, Block block, size_t index) {
    int size = window_of(form).size, points = axis_points(is_strided(form));
    Real half[MOST_POINTS][MOST_POINTS], in[MOST_POINTS], out[MOST_POINTS];
    UNROLLED (y, size) {
        UNROLLED (x, size)
            in[x] = floats_load(patch.first + y * patch.line_step + x * patch.step, LANES);
        to_points(form, in, half[y]);
    }
    UNROLLED (x, points) {
        UNROLLED (y, size)
            in[y] = half[y][x];
        to_points(form, in, out);
        UNROLLED (y, points)
            *point_at(form, &block, index, y, x) = out[y];
    }
}

// A few tiles at a time, so that cache lines are both read and written whole when vectors are shorter than they are.
FORMULA void fill_block(Form form, const Tiling *tiling, const View *view, const Block *block) {
    Window window = window_of(form);
    size_t tiles = range_size(block->tiles);
    for (size_t first = 0; first < tiles; first += TILES_AT_ONCE) {
        size_t count = LESSER(tiles - first, TILES_AT_ONCE);
        Point corners[TILES_AT_ONCE];
        const float *starts[TILES_AT_ONCE];
        for (size_t i = 0; i < count; i++) {
            Point corner = corners[i] = tile_corner(tiling, block->tiles.first + first + i, window.step, window.pad);
            bool inside = lies_inside(view, corner, window.size);
            starts[i] = inside ? (float *)view_row(view, view_row_at(view, corner.image, corner.y, corner.x)) : NULL;
        }
        for (size_t vector = 0; vector < range_size(block->vectors); vector++)
            for (size_t i = 0; i < count; i++) {
                int channel = (int)(block->vectors.first + vector) * LANES;
                Real copy[MOST_POINTS * MOST_POINTS];
                Patch patch = starts[i]
                                  ? (Patch){starts[i] + channel, (size_t)view->shape.width * view->stride, view->stride}
                                  : copy_patch(view, corners[i], window.size, channel, copy);
                transform_patch(form, patch, *block, vector * tiles + first + i);
            }
    }
}

void KERNEL(winograd_from_source)(const Tiling *tiling, const Block *block) {
    if (!tiling->strided)
        fill_block(PLAIN, tiling, &tiling->sweep.source, block);
    else if (tiling->sweep.backward)
        fill_block(SPREAD, tiling, &tiling->sweep.source, block);
    else
        fill_block(STRIDED, tiling, &tiling->sweep.source, block);
}

void KERNEL(winograd_from_target)(const Tiling *tiling, const Block *block) {
    if (tiling->strided)
        fill_block(STRIDED_DY, tiling, &tiling->sweep.target, block);
    else
        fill_block(PLAIN_DY, tiling, &tiling->sweep.target, block);
}

FORMULA int target_size(Form form) {
    return form == SPREAD ? 2 * TILE : TILE;
}

// Writes whole vectors, to pixels that lie `line_step` and `step` floats apart.
FORMULA void restore_patch(Form form, Block block, size_t index, float *first, size_t line_step, size_t step) {
    int size = target_size(form), points = axis_points(is_strided(form));
    Real half[MOST_POINTS][MOST_POINTS], in[MOST_POINTS], out[MOST_POINTS];
    UNROLLED (x, points) {
        UNROLLED (y, points)
            in[y] = *point_at(form, &block, index, y, x);
        from_points(form, in, half[x]);
    }
    UNROLLED (y, size) {
        UNROLLED (x, points)
            in[x] = half[x][y];
        from_points(form, in, out);
        UNROLLED (x, size)
            floats_store(first + y * line_step + x * step, LANES, out[x]);
    }
}

// What becomes of a sum on its way to the target.
typedef struct {
    const View *target, *residual; // the residual and the bias may be NULL
    const float *bias;
    Activation activation;
} Ending;

FORMULA void finish_patch_as(Activation activation, const Ending *ending, Point corner, int size, int channel,
                             const Real *sums) {
    const View target = *ending->target, residual = ending->residual ? *ending->residual : (View){0};
    int height = LESSER(size, target.shape.height - corner.y), width = LESSER(size, target.shape.width - corner.x);
    Real bias = ending->bias ? floats_load(ending->bias + channel, target.shape.channels - channel) : real_of(0);
    for (int y = 0; y < height; y++, sums += size) {
        size_t row = view_row_at(&target, corner.image, corner.y + y, corner.x);
        for (int x = 0; x < width; x++) {
            Real value = activate(activation, sums[x] + bias);
            if (residual.data)
                value += row_load(TYPE_F32, &residual, row + x, channel);
            row_store(TYPE_F32, &target, row + x, channel, value);
        }
    }
}

static void finish_patch(const Ending *ending, Point corner, int size, int channel, const Real *sums) {
    if (ending->activation == ACTIVATION_SILU)
        finish_patch_as(ACTIVATION_SILU, ending, corner, size, channel, sums);
    else if (ending->activation == ACTIVATION_LINEAR)
        finish_patch_as(ACTIVATION_LINEAR, ending, corner, size, channel, sums);
    else
        finish_patch_as(ending->activation, ending, corner, size, channel, sums);
}

FORMULA void empty_block(Form form, const Tiling *tiling, const Block *block, const Ending *ending) {
    const View *target = ending->target;
    int size = target_size(form);
    size_t tiles = range_size(block->tiles);
    bool bare = !ending->bias && !ending->residual && ending->activation == ACTIVATION_LINEAR;
    for (size_t tile = 0; tile < tiles; tile++) {
        Point corner = tile_corner(tiling, block->tiles.first + tile, size, 0);
        bool whole = corner.y + size <= target->shape.height && corner.x + size <= target->shape.width;
        float *first = (float *)view_row(target, view_row_at(target, corner.image, corner.y, corner.x));
        for (size_t vector = 0; vector < range_size(block->vectors); vector++) {
            int channel = (int)(block->vectors.first + vector) * LANES;
            bool straight = bare && whole && channel + LANES <= target->shape.channels;
            Real sums[4 * TILE * TILE];
            size_t step = straight ? target->stride : LANES, width = straight ? target->shape.width : size;
            restore_patch(form, *block, vector * tiles + tile, straight ? first + channel : (float *)sums, width * step,
                          step);
            if (!straight)
                finish_patch(ending, corner, size, channel, sums);
        }
    }
}

void KERNEL(winograd_to_target)(const Tiling *tiling, const Block *block, const Call *call) {
    const Sweep *sweep = &tiling->sweep;
    Ending ending = {&sweep->target, call->input_count == 2 ? &call->inputs[1] : NULL,
                     sweep->backward ? NULL : call->parameters[CONV_BIAS], sweep->attributes.activation};
    if (!tiling->strided)
        empty_block(PLAIN, tiling, block, &ending);
    else if (sweep->backward)
        empty_block(SPREAD, tiling, block, &ending);
    else
        empty_block(STRIDED, tiling, block, &ending);
}

// A weight is the filter's polynomial at a point, over the product of that point's distances from the others.
FORMULA float tap_share(bool strided, int weight, int tap) {
    if (weight == LAST)
        return strided ? (float)(tap == 1) : (float)(tap == 0) / (NEAR * NEAR * FAR * FAR);
    if (weight == LAST - 1)
        return (float)(tap == 2);
    double point = (weight < 2 ? NEAR : FAR) * (weight % 2 ? -1.0 : 1.0), other = weight < 2 ? FAR : NEAR;
    double powers[TAPS] = {strided ? point : 1, strided ? 0 : point, point * point};
    return (float)(powers[tap] / (2 * point * point * (point * point - other * other)));
}

FORMULA void mix_axis(bool strided, bool to_taps, const Real *in, size_t in_step, Real *out, size_t out_step) {
    int ins = to_taps ? AXIS_WEIGHTS : TAPS, outs = to_taps ? TAPS : AXIS_WEIGHTS;
    Real values[AXIS_WEIGHTS];
    UNROLLED (i, ins)
        values[i] = in[i * in_step];
    UNROLLED (i, outs) {
        Real sum = real_of(-0.0f); // adding to this costs nothing
        UNROLLED (j, ins) {
            float share = to_taps ? tap_share(strided, j, i) : tap_share(strided, i, j);
            if (share != 0)
                sum += share * values[j];
        }
        out[i * out_step] = sum;
    }
}

FORMULA void mix(bool strided, bool to_taps, const Real *in, size_t in_step, Real *out, size_t out_step) {
    size_t ins = to_taps ? AXIS_WEIGHTS : TAPS, outs = to_taps ? TAPS : AXIS_WEIGHTS;
    Real half[TAPS * AXIS_WEIGHTS];
    for (size_t y = 0; y < ins; y++)
        mix_axis(strided, to_taps, in + y * ins * in_step, in_step, half + y * outs, 1);
    for (size_t x = 0; x < outs; x++)
        mix_axis(strided, to_taps, half + x, outs, out + x * out_step, outs * out_step);
}

void KERNEL(winograd_from_taps)(bool strided, const Real *taps, Real *weights, size_t step) {
    if (strided)
        mix(true, false, taps, 1, weights, step);
    else
        mix(false, false, taps, 1, weights, step);
}

void KERNEL(winograd_to_taps)(bool strided, const Real *weights, size_t step, Real *taps) {
    if (strided)
        mix(true, true, weights, step, taps, 1);
    else
        mix(false, true, weights, step, taps, 1);
}
