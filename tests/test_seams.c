// Merging across seams, with a detector that reports exactly what each tile shows of known objects.
#include "base/memory.h"
#include "base/random.h"
#include "infer/matching.h"
#include "infer/seams.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { WIDTH = 1000, HEIGHT = 700, SIDE = 200, MOST_OBJECTS = 600 };

typedef struct {
    Detection items[MOST_OBJECTS];
    int count;
    float jitter; // of each side, as a share of the box
    bool whole;   // the whole photo shows them too
    Random random;
} Objects;

static void add_view(Seams *seams, Objects *objects, Box view) {
    Detection seen[MOST_OBJECTS];
    int count = 0;
    for (int i = 0; i < objects->count; i++) {
        Box box = objects->items[i].box;
        float sides[] = {box.left - view.left, box.top - view.top, box.right - view.left, box.bottom - view.top};
        const float limits[] = {view.right - view.left, view.bottom - view.top};
        for (int side = 0; side < 4; side++)
            sides[side] = fminf(fmaxf(sides[side], 0), limits[side % 2]);
        const float lengths[] = {sides[2] - sides[0], sides[3] - sides[1]};
        for (int side = 0; side < 4; side++)
            sides[side] += lengths[side % 2] * objects->jitter * (float)random_uniform(&objects->random, -1, 1);
        if (lengths[0] >= 2 && lengths[1] >= 2)
            seen[count++] = (Detection){{sides[0], sides[1], sides[2], sides[3]},
                                        (float)random_uniform(&objects->random, 0.3, 1),
                                        objects->items[i].class_index};
    }
    seams_add(seams, seen, count);
}

// Each object must come back once, with at least this IoU.
static void expect_each_once(Objects *objects, double least_iou) {
    TileGrid grid = tile_grid_plan(WIDTH, HEIGHT, SIDE, 0.2F);
    Seams *seams = seams_create(&grid, 1, 0.45F);
    for (int tile = 0; tile < tile_grid_count(&grid); tile++)
        add_view(seams, objects, tile_grid_box(&grid, tile));
    add_view(seams, objects, objects->whole ? (Box){0, 0, WIDTH, HEIGHT} : (Box){0});
    int count;
    Detection *merged = seams_merge(seams, &count);
    assert_int_equal(count, objects->count);
    for (int i = 0; i < count; i++) {
        int matches = 0;
        for (int j = 0; j < count; j++)
            matches += merged[j].class_index == objects->items[i].class_index &&
                       label_overlap(merged[j].box, &(Label){.box = objects->items[i].box}) >= least_iou;
        assert_int_equal(matches, 1);
        assert_true(!i || merged[i].score <= merged[i - 1].score);
    }
    free(merged);
}

static void tiles_cover_the_photo_with_the_overlap(void **state) {
    (void)state;
    for (int width = 1; width < 1500; width += 7) {
        TileGrid grid = tile_grid_plan(width, 150, SIDE, 0.2F);
        int count = tile_grid_count(&grid);
        assert_true(grid.counts[1] == 1 && grid.tile[1] == 150 && (count == 1) == (width <= SIDE));
        assert_true(tile_grid_box(&grid, 0).left == 0 && tile_grid_box(&grid, count - 1).right == (float)width);
        for (int i = 1; i < count; i++)
            assert_true(tile_grid_box(&grid, i - 1).right - tile_grid_box(&grid, i).left >= 40);
        assert_true(count == 1 || SIDE + (count - 2) * 160 < width); // one fewer would not do
    }
}

// From smaller than the overlap to larger than a tile, each touching its neighbours on all sides.
static void touching_objects_stay_apart_and_whole(void **state) {
    (void)state;
    const int sides[] = {35, 48, 60, 90, 150, 230, 330};
    for (int trial = 0; trial < 8 * COUNT_OF(sides); trial++) {
        int side = sides[trial / 8];
        Objects objects = {.jitter = trial % 2 ? 0.03F : 0, .whole = trial & 2, .random = random_stream(1, trial)};
        int first = random_below(&objects.random, side);
        for (int top = first; top + side <= HEIGHT; top += side)
            for (int left = first; left + side <= WIDTH; left += side)
                objects.items[objects.count++] = (Detection){.box = {left, top, left + side, top + side}};
        expect_each_once(&objects, objects.jitter ? 0.8 : 0.99);
    }
}

static void long_objects_are_joined_and_keep_what_lies_on_them(void **state) {
    (void)state;
    for (int trial = 0; trial < 20; trial++) {
        Objects objects = {{{{150, 20, 190, 690}, 0, 0},  // a trunk along a seam
                            {{150, 20, 190, 690}, 0, 1},  // the same of another class
                            {{300, 100, 900, 600}, 0, 0}, // a crown
                            {{450, 280, 480, 310}, 0, 0}, // something small in it, on a seam
                            {{10, 640, 990, 660}, 0, 0}}, // a wire, across the trunk
                           5,
                           .whole = trial % 2,
                           .random = random_stream(2, trial)};
        expect_each_once(&objects, 0.99);
    }
}

static void the_whole_photo_gives_only_large_objects(void **state) {
    (void)state;
    TileGrid grid = tile_grid_plan(360, SIDE, SIDE, 0.2F);
    Seams *seams = seams_create(&grid, 1, 0.45F);
    seams_add(seams, &(Detection){{120, 60, 200, 100}, 0.9F, 0}, 1); // a part of the large one, cut off
    seams_add(seams, NULL, 0);
    seams_add(seams, (Detection[]){{{10, 10, 20, 20}, 0.8F, 0}, {{100, 20, 300, 180}, 0.7F, 0}}, 2);
    int count;
    Detection *merged = seams_merge(seams, &count);
    assert_int_equal(count, 1);
    assert_memory_equal(merged, (&(Detection){{100, 20, 300, 180}, 0.9F, 0}), sizeof *merged);
    free(merged);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_cover_the_photo_with_the_overlap),
        cmocka_unit_test(touching_objects_stay_apart_and_whole),
        cmocka_unit_test(long_objects_are_joined_and_keep_what_lies_on_them),
        cmocka_unit_test(the_whole_photo_gives_only_large_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
