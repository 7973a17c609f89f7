// Samples compositions. As in nn/math/compose.h, each stage ends in 8 bits.
#include "nn/backend/reference/reference.h"

enum { HUES = 180, HUE_SECTOR = 30 };

static double nearest(double value) {
    return floor(value + 0.5);
}

static double canvas_at(const Scene *scene, double x, double y, int colour) {
    if (!(x >= 0 && x < scene->canvas_width && y >= 0 && y < scene->canvas_height))
        return COMPOSITION_FILL;
    for (const Tile *tile = scene->tiles; tile < scene->tiles + scene->tile_count; tile++) {
        int column = (int)x - tile->left, row = (int)y - tile->top;
        if (column >= 0 && column < tile->image.width && row >= 0 && row < tile->image.height)
            return tile->image.pixels[((size_t)row * tile->image.width + column) * 3 + colour];
    }
    return COMPOSITION_FILL;
}

static double sample(const Scene *scene, double column, double row, int colour) {
    double point[3], sum = 0;
    for (int i = 0; i < 3; i++)
        point[i] = scene->to_canvas[3 * i] * column + scene->to_canvas[3 * i + 1] * row + scene->to_canvas[3 * i + 2];
    if (point[2] <= 0)
        return COMPOSITION_FILL;
    double x = point[0] / point[2], y = point[1] / point[2];
    for (int down = 0; down < 2; down++)
        for (int across = 0; across < 2; across++) {
            double tap_x = floor(x) + across, tap_y = floor(y) + down;
            sum += (1 - fabs(x - tap_x)) * (1 - fabs(y - tap_y)) * canvas_at(scene, tap_x, tap_y, colour);
        }
    return nearest(sum);
}

static void recolour(double *rgb, const float *gains) {
    int top = 0;
    for (int i = 1; i < 3; i++)
        top = rgb[i] > rgb[top] ? i : top;
    double value = rgb[top], range = value - fmin(rgb[0], fmin(rgb[1], rgb[2]));
    double hue = range > 0 ? 2 * HUE_SECTOR * top + HUE_SECTOR * (rgb[(top + 1) % 3] - rgb[(top + 2) % 3]) / range : 0;
    double saturation = value > 0 ? nearest(255 * range / value) : 0;
    hue = fmod(floor(fmod(nearest(hue) + HUES, HUES) * gains[0]), HUES);
    saturation = fmin(floor(saturation * gains[1]), 255) / 255;
    value = fmin(floor(value * gains[2]), 255);

    enum { FULL, LEAST, RISING, FALLING };
    static const int sectors[6][3] = {{FULL, RISING, LEAST},  {FALLING, FULL, LEAST}, {LEAST, FULL, RISING},
                                      {LEAST, FALLING, FULL}, {RISING, LEAST, FULL},  {FULL, LEAST, FALLING}};
    double along = fmod(hue, HUE_SECTOR) / HUE_SECTOR, faded[] = {0, 1, 1 - along, along};
    for (int i = 0; i < 3; i++)
        rgb[i] = nearest(value * (1 - saturation * faded[sectors[(int)hue / HUE_SECTOR][i]]));
}

static void compose_one(const Composition *composition, int column, int row, double *rgb) {
    const float *gains = composition->hsv_gain;
    for (int i = 0; i < 3; i++) {
        rgb[i] = composition->scene_count ? sample(&composition->scenes[0], column, row, i) : COMPOSITION_FILL;
        if (composition->scene_count == 2)
            rgb[i] = nearest(composition->blend * rgb[i] +
                             (1.0 - composition->blend) * sample(&composition->scenes[1], column, row, i));
    }
    if (gains[0] != 1 || gains[1] != 1 || gains[2] != 1)
        recolour(rgb, gains);
}

void reference_compose(const Composition *compositions, View pixels) {
    for (int image = 0; image < pixels.shape.batch; image++)
        for (int row = 0; row < pixels.shape.height; row++)
            for (int column = 0; column < pixels.shape.width; column++) {
                double rgb[3];
                compose_one(&compositions[image], column, row, rgb);
                for (int i = 0; i < 3; i++)
                    view_set(pixels, row_at(pixels.shape, image, row, column), i, rgb[i]);
            }
}
