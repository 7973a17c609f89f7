// Samples compositions. A row is made in runs short enough for the first-level cache, a stage at a time, so that the
// scalar fetch of taps never holds up the vector arithmetic.
#include "nn/backend/cpu/vector.h"

#include "base/memory.h"
#include "nn/backend/backend.h"
#include "nn/math/compose.h"

void KERNEL(compose)(const Composition *compositions, View pixels);

enum { RUN = 128, RUN_VECTORS = RUN / LANES };

// Where a pixel's four taps lie: all in one tile (its index), all in the fill, or across an edge.
enum { SOURCE_FILL = SCENE_TILES, SOURCE_SEAM };

typedef struct {
    Taps taps[RUN_VECTORS];
    int sources[RUN], places[RUN]; // a place counts pixels from its tile's first
    uint64_t pairs[2][RUN];        // the upper and the lower two taps, as they lie in an image
    uint32_t corners[4][RUN];
} Run;

static void locate_taps(const Scene *scene, int first, int row, int vectors, Run *run) {
    Real columns = {0};
    for (int lane = 0; lane < LANES; lane++)
        columns[lane] = (float)(first + lane);
    Extent extents[SCENE_TILES];
    for (int i = 0; i < scene->tile_count; i++)
        extents[i] = compose_extent(scene, &scene->tiles[i]);
    for (int vector = 0; vector < vectors; vector++, columns += (float)LANES) {
        Taps taps = run->taps[vector] = compose_taps(scene, columns, (float)row);
        Real source = real_of(SOURCE_FILL), x = {0}, y = {0}, width = {0};
        for (int i = 0; i < scene->tile_count; i++) {
            const Tile *tile = &scene->tiles[i];
            Real margin =
                real_min(real_min(taps.column - (float)extents[i].left, (float)(extents[i].right - 2) - taps.column),
                         real_min(taps.row - (float)extents[i].top, (float)(extents[i].bottom - 2) - taps.row));
            source = real_if_above(margin, real_of(-2), real_of(SOURCE_SEAM), source);
            source = real_if_above(margin, real_of(-1), real_of((float)i), source);
            x = real_if_above(margin, real_of(-1), taps.column - (float)tile->left, x);
            y = real_if_above(margin, real_of(-1), taps.row - (float)tile->top, y);
            width = real_if_above(margin, real_of(-1), real_of((float)tile->image.width), width);
        }
        Integers sources = integers_from_real(source);
        Integers places = integers_from_real(y) * integers_from_real(width) + integers_from_real(x);
        memcpy(&run->sources[vector * LANES], &sources, sizeof sources);
        memcpy(&run->places[vector * LANES], &places, sizeof places);
    }
}

static void fetch_across_seam(const Scene *scene, int index, Run *run) {
    const Taps *taps = &run->taps[index / LANES];
    int column = (int)taps->column[index % LANES], row = (int)taps->row[index % LANES];
    for (int i = 0; i < 2; i++)
        run->pairs[i][index] =
            compose_canvas(scene, column, row + i) | (uint64_t)compose_canvas(scene, column + 1, row + i) << 24;
}

// Two pixels are loaded at once, with two bytes that mean nothing; IMAGE_SLACK allows for the last.
static void fetch_taps(const Scene *scene, int count, Run *run) {
    static const uint64_t fill = COMPOSITION_FILL * 0x010101010101U;
    const uint8_t *upper[SCENE_TILES + 1], *lower[SCENE_TILES + 1];
    for (int i = 0; i <= SCENE_TILES; i++) {
        upper[i] = i < scene->tile_count ? scene->tiles[i].image.pixels : (const uint8_t *)&fill;
        lower[i] = upper[i] + (i < scene->tile_count ? 3 * (size_t)scene->tiles[i].image.width : 0);
    }
    for (int i = 0; i < count; i++) {
        int source = run->sources[i];
        if (__builtin_expect(source == SOURCE_SEAM, 0)) {
            fetch_across_seam(scene, i, run);
            continue;
        }
        size_t offset = 3 * (size_t)run->places[i];
        memcpy(&run->pairs[0][i], upper[source] + offset, sizeof(uint64_t));
        memcpy(&run->pairs[1][i], lower[source] + offset, sizeof(uint64_t));
    }
#pragma omp simd simdlen(LANES)
    for (int i = 0; i < count; i++) {
        run->corners[0][i] = (uint32_t)run->pairs[0][i];
        run->corners[1][i] = (uint32_t)(run->pairs[0][i] >> 24);
        run->corners[2][i] = (uint32_t)run->pairs[1][i];
        run->corners[3][i] = (uint32_t)(run->pairs[1][i] >> 24);
    }
}

FORMULA Colour corner_colour(const Run *run, int corner, int vector) {
    Integers words;
    memcpy(&words, &run->corners[corner][vector * LANES], sizeof words);
    return (Colour){real_from_integers(words & 255), real_from_integers(words >> 8 & 255),
                    real_from_integers(words >> 16 & 255)};
}

static void sample_scene(const Scene *scene, int first, int row, int vectors, Colour *colours) {
    Run run;
    locate_taps(scene, first, row, vectors, &run);
    fetch_taps(scene, vectors * LANES, &run);
    for (int i = 0; i < vectors; i++)
        colours[i] = compose_bilinear(corner_colour(&run, 0, i), corner_colour(&run, 1, i), corner_colour(&run, 2, i),
                                      corner_colour(&run, 3, i), run.taps[i].across, run.taps[i].down);
}

static void sample_run(const Composition *composition, int first, int row, int vectors, uint32_t *words) {
    static const Scene empty = {.to_canvas = {1, 0, 0, 0, 1, 0, 0, 0, 1}};
    Colour colours[RUN_VECTORS], second[RUN_VECTORS];
    sample_scene(composition->scene_count ? &composition->scenes[0] : &empty, first, row, vectors, colours);
    if (composition->scene_count > 1) {
        sample_scene(&composition->scenes[1], first, row, vectors, second);
        for (int i = 0; i < vectors; i++)
            colours[i] = compose_blend(composition, colours[i], second[i]);
    }
    bool recolours = compose_recolours(composition);
    for (int i = 0; i < vectors; i++) {
        Colour colour = recolours ? compose_recolour(composition, colours[i]) : colours[i];
        Integers packed = integers_from_real(colour.red + 256.0f * colour.green + 65536.0f * colour.blue);
        memcpy(&words[i * LANES], &packed, sizeof packed);
    }
}

static void sample_row(const Composition *composition, int row, int width, uint8_t *target) {
    uint32_t words[RUN];
    for (int first = 0; first < width; first += RUN) {
        int count = LESSER(RUN, width - first);
        sample_run(composition, first, row, DIVIDE_UP(count, LANES), words);
        // Each word's spare byte is overwritten by the next; the last would reach into another thread's row.
        for (int i = 0; i < count - 1; i++, target += 3)
            memcpy(target, &words[i], 4);
        memcpy(target, &words[count - 1], 3);
        target += 3;
    }
}

static bool is_whole(float value) {
    return fabsf(value) < 1 << 24 && (float)(int)value == value;
}

// Whether pixels only move by whole steps, as in letterboxing.
static bool only_moves(const Composition *composition) {
    const float *matrix = composition->scenes[0].to_canvas;
    return composition->scene_count == 1 && !compose_recolours(composition) && matrix[0] == 1 && matrix[1] == 0 &&
           is_whole(matrix[2]) && matrix[3] == 0 && matrix[4] == 1 && is_whole(matrix[5]) && matrix[6] == 0 &&
           matrix[7] == 0 && matrix[8] == 1;
}

static void copy_row(const Scene *scene, int row, int width, uint8_t *target) {
    int shift = (int)scene->to_canvas[2], canvas_row = row + (int)scene->to_canvas[5];
    memset(target, COMPOSITION_FILL, 3 * (size_t)width);
    for (int i = 0; i < scene->tile_count; i++) {
        const Tile *tile = &scene->tiles[i];
        Extent extent = compose_extent(scene, tile);
        int left = GREATER(extent.left, shift), right = LESSER(extent.right, shift + width);
        if (canvas_row < extent.top || canvas_row >= extent.bottom || left >= right)
            continue;
        size_t place = (size_t)(canvas_row - tile->top) * tile->image.width + (left - tile->left);
        memcpy(target + 3 * (size_t)(left - shift), tile->image.pixels + 3 * place, 3 * (size_t)(right - left));
    }
}

void KERNEL(compose)(const Composition *compositions, View pixels) {
    int height = pixels.shape.height, width = pixels.shape.width;
#pragma omp parallel for schedule(static, 32)
    for (int line = 0; line < pixels.shape.batch * height; line++) {
        const Composition *composition = &compositions[line / height];
        uint8_t *target = (uint8_t *)pixels.data + 3 * (size_t)line * width;
        if (only_moves(composition))
            copy_row(&composition->scenes[0], line % height, width, target);
        else
            sample_row(composition, line % height, width, target);
    }
}
