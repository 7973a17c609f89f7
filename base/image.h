// The plain types in which data/ and nn/ exchange pictures and boxes.
#pragma once
#include <stdint.h>

// Bytes that can be read after an image's last pixel, so that kernels may load pixels as whole words.
enum { IMAGE_SLACK = 16 };

enum { MOST_CLASSES = 5000 }; // in a data set or a model

typedef struct {
    int width, height;
    uint8_t *pixels; // RGB, dense rows, then IMAGE_SLACK bytes; released with free()
} Image;

typedef struct {
    float left, top, right, bottom;
} Box;

typedef struct {
    Box box;
    float score;
    int class_index;
} Detection;

// A label as the loss takes it, in pixels of the network's input.
typedef struct {
    Box box;
    int class_index;
    int image; // its place in the batch
} Target;
