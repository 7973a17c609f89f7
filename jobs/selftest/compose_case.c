// Compares a device's `compose` with the reference's, on mosaics of noise: the hardest pictures to interpolate.
#include "base/memory.h"
#include "jobs/selftest/cases.h"
#include "nn/backend/reference/reference.h"

#include <string.h>

// A fifth of the pixels are grey, black or white, which have no hue.
static Image noise_image(Random *random, int width, int height) {
    size_t count = (size_t)width * height;
    Image image = {width, height, allocate(3 * count + IMAGE_SLACK, 1)};
    for (size_t i = 0; i < 3 * count; i++)
        image.pixels[i] = (uint8_t)random_below(random, 256);
    for (size_t i = 0; i < count; i += 5)
        memset(image.pixels + 3 * i, i % 3 == 0 ? 0 : i % 3 == 1 ? 255 : image.pixels[3 * i], 3);
    return image;
}

// Tiles meet corner to corner at a point of the canvas, and some reach past its edge. Every other one has a key.
static void place_tiles(Random *random, Scene *scene, Shape shape) {
    int x = shape.width / 2 + random_below(random, shape.width),
        y = shape.height / 2 + random_below(random, shape.height);
    for (int i = 0; i < scene->tile_count; i++) {
        Image image = noise_image(random, 1 + shape.width / 2 + random_below(random, shape.width),
                                  1 + shape.height / 2 + random_below(random, shape.height));
        scene->tiles[i] = (Tile){image, i % 2 ? 0 : random_bits(random) | 1, i % 2 ? x : x - image.width,
                                 i / 2 ? y : y - image.height};
    }
}

// Takes the output's centre to near the canvas's. The first image is only scaled; the second is also mirrored, and the
// others turned. In perspective, the last one sees the horizon.
static void warp(Random *random, Scene *scene, const Case *entry, int image) {
    double width = entry->shape.width, height = entry->shape.height;
    double scale = random_uniform(random, 0.7, 2.4), angle = image > 1 ? random_uniform(random, -M_PI, M_PI) : 0;
    double mirror = image % 2 ? -1 : 1,
           centre[] = {width * random_uniform(random, 0.8, 1.2), height * random_uniform(random, 0.8, 1.2)};
    double rows[3][3] = {{mirror * scale * cos(angle), -scale * sin(angle)},
                         {mirror * scale * sin(angle), scale * cos(angle)},
                         {0, 0, 1}};
    if (entry->options & IN_PERSPECTIVE) {
        rows[2][0] = random_uniform(random, -0.3, 0.3) / width;
        rows[2][1] = (image == entry->shape.batch - 1 ? -1.6 : 0.3) / height;
    }
    for (int i = 0; i < 2; i++)
        rows[i][2] = centre[i] - rows[i][0] * width / 2 - rows[i][1] * height / 2;
    for (int i = 0; i < 9; i++)
        scene->to_canvas[i] = (float)rows[i / 3][i % 3];
}

static Composition plan(Random *random, const Case *entry, int image) {
    Shape shape = entry->shape;
    Composition composition = {.scene_count = !entry->count            ? 0
                                              : entry->options & MIXED ? 2
                                                                       : 1,
                               .hsv_gain = {1, 1, 1}};
    composition.blend = (float)random_uniform(random, 0.3, 0.7);
    for (Scene *scene = composition.scenes; scene < composition.scenes + composition.scene_count; scene++) {
        *scene =
            (Scene){.tile_count = entry->count, .canvas_width = 2 * shape.width, .canvas_height = 2 * shape.height};
        place_tiles(random, scene, shape);
        if (entry->options & WARPED)
            warp(random, scene, entry, image);
        else if (entry->count == 1)
            *scene = composition_of_image(scene->tiles[0].image, scene->tiles[0].key, 3 * image - 2, 5 - 4 * image)
                         .scenes[0];
        else
            memcpy(scene->to_canvas, (float[9]){-1, 0, (float)shape.width + 9, 0, 1, 11, 0, 0, 1},
                   sizeof scene->to_canvas);
    }
    // Multiples of 1/256, so that their products with bytes are exact in f32.
    static const int spreads[] = {40, 180, 100};
    for (int i = 0; entry->options & RECOLOURED && i < 3; i++)
        composition.hsv_gain[i] += (float)(random_below(random, 2 * spreads[i]) - spreads[i]) / 256;
    return composition;
}

static bool compose_on_device(Device *device, const Composition *compositions, Shape shape, uint8_t *bytes,
                              Error *error) {
    size_t size = shape_count(shape) + 2 * GUARD_SIZE;
    uint8_t *memory = device->allocate(device, size, error);
    if (!memory)
        return false;
    View pixels = {memory + GUARD_SIZE, shape, 3, TYPE_U8};
    bool composed = true;
    // The second time, a device may use the copies that it kept.
    for (int i = 0; i < 2 && composed; i++)
        composed =
            device->upload(device, memory, bytes, size, error) && device->compose(device, compositions, pixels, error);
    composed = composed && device->download(device, bytes, memory, size, error);
    device->release(device, memory);
    return composed;
}

// Where f32 rounds a stage the other way, a byte is off by 1, and the colour step can magnify that. It must be rare.
static bool compare(const Case *entry, const uint8_t *actual, const uint8_t *expected, Error *error) {
    size_t count = shape_count(entry->shape), differing = 0;
    int allowed = !(entry->options & (WARPED | MIXED)) ? !!(entry->options & RECOLOURED)
                  : entry->options & RECOLOURED        ? 24
                                                       : 1;
    for (size_t i = 0; i < count + 2 * GUARD_SIZE; i++) {
        bool guard = i < GUARD_SIZE || i >= GUARD_SIZE + count;
        differing += actual[i] != expected[i];
        if (abs(actual[i] - expected[i]) > (guard ? 0 : allowed))
            return FAIL(error, "byte %td of %zu is %d, not %d", (ptrdiff_t)i - GUARD_SIZE, count, actual[i],
                        expected[i]);
    }
    return differing <= count / 100 || FAIL(error, "%zu of %zu bytes are rounded differently", differing, count);
}

bool compose_case_run(Device *device, const Case *entry, Error *error) {
    Shape shape = entry->shape;
    Random random = random_stream(entry->options, shape_count(shape) + entry->count);
    Composition *compositions = NEW(Composition, shape.batch);
    for (int i = 0; i < shape.batch; i++)
        compositions[i] = plan(&random, entry, i);
    size_t size = shape_count(shape) + 2 * GUARD_SIZE;
    uint8_t *expected = memset(allocate(size, 1), UNTOUCHED, size), *actual = duplicate(expected, size, 1);
    reference_compose(compositions, (View){expected + GUARD_SIZE, shape, 3, TYPE_U8});
    bool passed =
        compose_on_device(device, compositions, shape, actual, error) && compare(entry, actual, expected, error);
    for (int i = 0; i < shape.batch; i++)
        for (int scene = 0; scene < compositions[i].scene_count; scene++)
            for (int tile = 0; tile < entry->count; tile++)
                free(compositions[i].scenes[scene].tiles[tile].image.pixels);
    free(compositions);
    free(expected);
    free(actual);
    return passed;
}
