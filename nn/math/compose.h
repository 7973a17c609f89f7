// One output pixel of a Composition. Each stage rounds to 8 bits, as YOLOv5's separate passes over an image do.
// Scalar code, such as a CUDA thread, calls compose_pixel; the CPU kernel calls the stages on vectors of pixels.
#pragma once
#include "base/composition.h"
#include "nn/math/real.h"

#include <stdbool.h>

// Whole numbers from 0 to 255.
typedef struct {
    Real red, green, blue;
} Colour;

// The upper left of the four canvas pixels around a point, and the point's distance from it.
typedef struct {
    Real column, row, across, down;
} Taps;

// Canvas pixels from (left, top) up to, but without, (right, bottom).
typedef struct {
    int left, top, right, bottom;
} Extent;

// To nearest, ties to even, below 2^22: the sum has no room for a fraction.
FORMULA Real compose_round(Real x) {
    return (x + 12582912.0f) - 12582912.0f;
}

FORMULA Real compose_floor(Real x) {
    Real nearest = compose_round(x);
    return real_if_above(nearest, x, nearest - 1.0f, nearest);
}

// What is not a number becomes `least`.
FORMULA Real compose_clamp(Real x, float least, float most) {
    return real_min(real_max(x, real_of(least)), real_of(most));
}

// Points far from the canvas, or beyond a perspective's horizon, are moved to just outside it.
FORMULA Taps compose_taps(const Scene *scene, Real column, float row) {
    const float *matrix = scene->to_canvas;
    Real depth = matrix[6] * column + (matrix[7] * row + matrix[8]), inverse = 1.0f / depth;
    Real x = (matrix[0] * column + (matrix[1] * row + matrix[2])) * inverse;
    Real y = (matrix[3] * column + (matrix[4] * row + matrix[5])) * inverse;
    x = compose_clamp(real_if_above(depth, real_of(0), x, real_of(-2)), -2, (float)scene->canvas_width + 1);
    y = compose_clamp(y, -2, (float)scene->canvas_height + 1);
    Real left = compose_floor(x), top = compose_floor(y);
    Taps taps = {left, top, x - left, y - top};
    return taps;
}

// The part of a tile that lies on the canvas.
FORMULA Extent compose_extent(const Scene *scene, const Tile *tile) {
    int right = tile->left + tile->image.width, bottom = tile->top + tile->image.height;
    Extent extent = {tile->left > 0 ? tile->left : 0, tile->top > 0 ? tile->top : 0,
                     right < scene->canvas_width ? right : scene->canvas_width,
                     bottom < scene->canvas_height ? bottom : scene->canvas_height};
    return extent;
}

// A canvas pixel, with red in the lowest byte.
FORMULA uint32_t compose_canvas(const Scene *scene, int column, int row) {
    for (int i = 0; i < scene->tile_count; i++) {
        const Tile *tile = &scene->tiles[i];
        Extent extent = compose_extent(scene, tile);
        if (column >= extent.left && column < extent.right && row >= extent.top && row < extent.bottom) {
            const uint8_t *pixel =
                tile->image.pixels + 3 * ((int64_t)(row - tile->top) * tile->image.width + (column - tile->left));
            return (uint32_t)(pixel[0] | pixel[1] << 8 | pixel[2] << 16);
        }
    }
    return COMPOSITION_FILL * 0x010101;
}

FORMULA Colour colour_mix(Colour from, Colour to, Real share) {
    Colour mixed = {from.red + share * (to.red - from.red), from.green + share * (to.green - from.green),
                    from.blue + share * (to.blue - from.blue)};
    return mixed;
}

FORMULA Colour colour_round(Colour colour) {
    Colour rounded = {compose_round(colour.red), compose_round(colour.green), compose_round(colour.blue)};
    return rounded;
}

FORMULA Colour compose_bilinear(Colour upper_left, Colour upper_right, Colour lower_left, Colour lower_right,
                                Real across, Real down) {
    Colour upper = colour_mix(upper_left, upper_right, across), lower = colour_mix(lower_left, lower_right, across);
    return colour_round(colour_mix(upper, lower, down));
}

FORMULA Colour compose_blend(const Composition *composition, Colour first, Colour second) {
    return colour_round(colour_mix(second, first, real_of(composition->blend)));
}

FORMULA bool compose_recolours(const Composition *composition) {
    return composition->hsv_gain[0] != 1 || composition->hsv_gain[1] != 1 || composition->hsv_gain[2] != 1;
}

// How far a primary has faded, from 0 to 1, at a hue that lies `offset` from its own on a circle of 180.
FORMULA Real compose_fade(Real offset) {
    Real distance = real_max(offset, -offset);
    return compose_clamp(real_min(distance, 180.0f - distance) * (1.0f / 30) - 1.0f, 0, 1);
}

// Hue (0 to 179), saturation and value (0 to 255) are rounded, halves upwards, then multiplied by their gains and
// truncated. Hue wraps, and the others clip.
FORMULA Colour compose_recolour(const Composition *composition, Colour colour) {
    const float *gains = composition->hsv_gain;
    // Quotients of bytes that are not halves lie at least 1/510 from one, so this only settles ties.
    const float tie = 0.001f;
    Real red = colour.red, green = colour.green, blue = colour.blue;
    Real value = real_max(red, real_max(green, blue)), range = value - real_min(red, real_min(green, blue));
    Real turn = real_if_above(value, green, red - green + 4.0f * range, blue - red + 2.0f * range);
    turn = real_if_above(value, red, turn, green - blue);
    Real hue = compose_round(30.0f * turn / real_max(range, real_of(1)) + tie);
    hue = compose_floor(real_if_above(real_of(0), hue, hue + 180.0f, hue) * gains[0]);
    hue = hue - 180.0f * compose_round((hue - 89.5f) * (1.0f / 180));
    Real saturation = compose_round(255.0f * range / real_max(value, real_of(1)) + tie);
    saturation = compose_floor(compose_clamp(saturation * gains[1], 0, 255));
    value = compose_floor(compose_clamp(value * gains[2], 0, 255));
    Real chroma = value * saturation * (1.0f / 255);
    Colour changed = {value - chroma * compose_fade(hue), value - chroma * compose_fade(hue - 60.0f),
                      value - chroma * compose_fade(hue - 120.0f)};
    return colour_round(changed);
}

#ifndef REAL_IS_VECTOR
FORMULA Colour compose_tap(const Scene *scene, int column, int row) {
    uint32_t word = compose_canvas(scene, column, row);
    Colour colour = {(float)(word & 255), (float)(word >> 8 & 255), (float)(word >> 16)};
    return colour;
}

FORMULA Colour compose_scene(const Scene *scene, int column, int row) {
    Taps taps = compose_taps(scene, (float)column, (float)row);
    int left = (int)taps.column, top = (int)taps.row;
    return compose_bilinear(compose_tap(scene, left, top), compose_tap(scene, left + 1, top),
                            compose_tap(scene, left, top + 1), compose_tap(scene, left + 1, top + 1), taps.across,
                            taps.down);
}

FORMULA Colour compose_pixel(const Composition *composition, int column, int row) {
    Colour colour = {COMPOSITION_FILL, COMPOSITION_FILL, COMPOSITION_FILL};
    if (composition->scene_count > 0)
        colour = compose_scene(&composition->scenes[0], column, row);
    if (composition->scene_count > 1)
        colour = compose_blend(composition, colour, compose_scene(&composition->scenes[1], column, row));
    return compose_recolours(composition) ? compose_recolour(composition, colour) : colour;
}
#endif
