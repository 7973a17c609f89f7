// How to make one network input from cached images. The loader plans it, and a back end samples it in one pass.
#pragma once
#include "base/image.h"

enum { COMPOSITION_FILL = 114, SCENE_TILES = 4 };

typedef struct {
    Image image;   // borrowed
    uint64_t key;  // equal keys mean equal pixels, so a device may keep its copy; 0 if it is not worth keeping
    int left, top; // of the image's first pixel, on the canvas
} Tile;

// The first of `count` keys in a row that nothing else in this process is given. Thread-safe.
uint64_t tile_keys_reserve(int count);

// Tiles that do not overlap, on a canvas that is COMPOSITION_FILL elsewhere and outside its own bounds.
typedef struct {
    Tile tiles[SCENE_TILES];
    int tile_count;
    int canvas_width, canvas_height;
    float to_canvas[9]; // row-major homography from an output pixel's (column, row, 1), flips included; bilinear
} Scene;

typedef struct {
    Scene scenes[2];
    int scene_count;   // 2 for mixup; 0 gives plain fill
    float blend;       // the first scene's share, when there are two
    float hsv_gain[3]; // all 1: colours are kept exactly
} Composition;

// The image as it is, with its first pixel at (left, top).
static inline Composition composition_of_image(Image image, uint64_t key, int left, int top) {
    Scene scene = {
        {{image, key, 0, 0}}, 1, image.width, image.height, {1, 0, (float)-left, 0, 1, (float)-top, 0, 0, 1}};
    Composition composition = {{scene}, 1, 1, {1, 1, 1}};
    return composition;
}
