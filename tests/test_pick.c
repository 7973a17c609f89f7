// Pick points in synthetic depth pictures of a ball at a known place. It prints the table of docs/detect.md.
#include "base/memory.h"
#include "base/random.h"
#include "infer/pick.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include <cmocka.h>

enum { WIDTH = 640, HEIGHT = 480, ROW = WIDTH + 7, SCENES = 300 };

static const Intrinsics camera = {615, 612, 324.5F, 236};
static uint16_t values[HEIGHT][ROW];
static const DepthView view = {values[0], WIDTH, HEIGHT, sizeof *values, 0.001F};

typedef struct {
    const char *name;
    double holes, least_leaf, most_leaf; // shares of the pixels, and of the fruit
} Trouble;

typedef struct {
    double centre[3], radius, near[3]; // `near` is the true pick point
    Box box;
    double leaf_depth, leaf_angle, leaf_offset, leaf_width; // the leaf is a band across the fruit
    double background;
} Fruit;

// The ball's depth on a pixel's ray, or 0.
static double ball_depth(const Fruit *fruit, int x, int y) {
    const double ray[] = {(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, 1};
    double length = 0, along = 0, gap = -fruit->radius * fruit->radius;
    for (int axis = 0; axis < 3; axis++) {
        length += ray[axis] * ray[axis];
        along += ray[axis] * fruit->centre[axis];
        gap += fruit->centre[axis] * fruit->centre[axis];
    }
    double root = along * along - length * gap;
    return root < 0 ? 0 : (along - sqrt(root)) / length;
}

static double band_distance(const Fruit *fruit, int x, int y) {
    Box box = fruit->box;
    double across = (2 * x + 1 - box.left - box.right) / (box.right - box.left);
    double down = (2 * y + 1 - box.top - box.bottom) / (box.bottom - box.top);
    return fabs(across * cos(fruit->leaf_angle) + down * sin(fruit->leaf_angle) - fruit->leaf_offset);
}

// The share of a unit disc that lies before the line at `place`.
static double disc_share(double place) {
    place = fmin(fmax(place, -1), 1);
    return 0.5 + (asin(place) + place * sqrt(1 - place * place)) / M_PI;
}

static Fruit place_fruit(Random *random, double leaf) {
    double z = random_uniform(random, 0.4, 1.2), radius = random_uniform(random, 0.012, 0.04);
    Fruit fruit = {.centre = {z * random_uniform(random, -0.35, 0.35), z * random_uniform(random, -0.22, 0.22), z},
                   .radius = radius};
    double range = hypot(hypot(fruit.centre[0], fruit.centre[1]), z), sides[4];
    for (int axis = 0; axis < 3; axis++)
        fruit.near[axis] = fruit.centre[axis] * (1 - radius / range);
    for (int side = 0; side < 4; side++) {
        double offset = fruit.centre[side % 2], half = asin(radius / hypot(offset, z));
        double slope = tan(atan(offset / z) + (side < 2 ? -half : half));
        sides[side] = 0.5 + (side % 2 ? camera.cy + camera.fy * slope : camera.cx + camera.fx * slope);
    }
    fruit.box = (Box){sides[0], sides[1], sides[2], sides[3]};
    fruit.background = z + random_uniform(random, 0.1, 1);
    fruit.leaf_depth = z - radius - random_uniform(random, 0.01, 0.15);
    fruit.leaf_angle = random_uniform(random, 0, 2 * M_PI);
    fruit.leaf_offset = random_uniform(random, 0, 1);
    while (disc_share(fruit.leaf_offset + fruit.leaf_width) - disc_share(fruit.leaf_offset - fruit.leaf_width) < leaf)
        fruit.leaf_width += 0.005;
    return fruit;
}

// Holes come in patches of 3x3 pixels. One pixel in 20 flies between the leaf and the background, and the rest have
// a stereo camera's noise: 4 mm at 1 m, growing with the square.
static void render(const Fruit *fruit, double holes, Random *random) {
    Box box = fruit->box;
    int room = (int)(box.right - box.left) / 2;
    uint64_t seed = random_bits(random);
    for (int y = GREATER((int)box.top - room, 0); y < LESSER((int)box.bottom + room, HEIGHT); y++)
        for (int x = GREATER((int)box.left - room, 0); x < LESSER((int)box.right + room, WIDTH); x++) {
            double depth = ball_depth(fruit, x, y);
            depth = band_distance(fruit, x, y) < fruit->leaf_width ? fruit->leaf_depth
                    : depth                                        ? depth
                                                                   : fruit->background;
            depth += 0.004 * depth * depth * random_uniform(random, -sqrt(3), sqrt(3));
            if (!random_below(random, 20))
                depth = random_uniform(random, fruit->leaf_depth, fruit->background);
            Random patch = random_stream(seed, (uint64_t)(y / 3) * WIDTH + x / 3);
            bool hole = random_uniform(&patch, 0, 1) < holes;
            values[y][x] = hole ? (x / 3 % 2 ? 0 : UINT16_MAX) : (uint16_t)lround(depth * 1000);
        }
}

// As a detector's: each side is off by up to 5% of the box.
static Box loosen(Box box, Random *random) {
    double most = 0.05 * (box.right - box.left), sides[] = {box.left, box.top, box.right, box.bottom};
    for (int side = 0; side < 4; side++)
        sides[side] += random_uniform(random, -most, most);
    return (Box){sides[0], sides[1], sides[2], sides[3]};
}

typedef struct {
    double located, mean, worst; // a share, then metres
} Errors;

static Errors measure(Trouble trouble) {
    Errors errors = {0};
    int located = 0;
    for (int scene = 0; scene < SCENES; scene++) {
        Random random = random_stream(7, scene);
        Fruit fruit = place_fruit(&random, random_uniform(&random, trouble.least_leaf, trouble.most_leaf));
        render(&fruit, trouble.holes, &random);
        Pick pick = pick_locate(&view, &camera, loosen(fruit.box, &random));
        if (pick.status != PICK_OK)
            continue;
        const float *place = pick.position;
        double error = hypot(hypot(place[0] - fruit.near[0], place[1] - fruit.near[1]), place[2] - fruit.near[2]);
        errors.mean += error;
        errors.worst = fmax(errors.worst, error);
        located++;
    }
    errors.located = (double)located / SCENES;
    errors.mean /= GREATER(located, 1);
    print_message("| %s | %.1f%% | %.1f mm | %.1f mm |\n", trouble.name, 100 * errors.located, 1000 * errors.mean,
                  1000 * errors.worst);
    return errors;
}

static void fruit_is_located_past_holes_and_leaves(void **state) {
    (void)state;
    Errors clear = measure((Trouble){"In full view", 0, 0, 0});
    assert_true(clear.located > 0.99 && clear.mean < 0.003 && clear.worst < 0.008);
    Errors holes = measure((Trouble){"30% holes", 0.3, 0, 0});
    assert_true(holes.located > 0.95 && holes.mean < 0.003 && holes.worst < 0.008);
    Errors leaf = measure((Trouble){"30% holes, a leaf over 30-40%", 0.3, 0.3, 0.4});
    assert_true(leaf.located > 0.97 && leaf.mean < 0.003 && leaf.worst < 0.012);
    Errors hidden = measure((Trouble){"30% holes, a leaf over 50-60%", 0.3, 0.5, 0.6});
    assert_true(hidden.located > 0.8 && hidden.mean < 0.003 && hidden.worst < 0.02);
}

static void fill(Box box, uint16_t value) {
    for (int y = (int)box.top; y < (int)box.bottom; y++)
        for (int x = (int)box.left; x < (int)box.right; x++)
            values[y][x] = value;
}

static const Box everything = {0, 0, WIDTH, HEIGHT}, square = {400, 100, 460, 160};

static void a_flat_face_is_located_exactly(void **state) {
    (void)state;
    fill(everything, 3000);
    fill(square, 800);
    fill((Box){400, 100, 424, 160}, 700);
    Pick pick = pick_locate(&view, &camera, square);
    assert_int_equal(pick.status, PICK_OK);
    assert_float_equal(pick.position[0], 0.8 * (429.5 - 324.5) / 615, 1e-6);
    assert_float_equal(pick.position[1], 0.8 * (129.5 - 236) / 612, 1e-6);
    assert_float_equal(pick.position[2], 0.8, 1e-6);
}

static void a_ball_is_measured(void **state) {
    (void)state;
    for (int scene = 0; scene < 20; scene++) {
        Random random = random_stream(8, scene);
        Fruit fruit = place_fruit(&random, 0);
        render(&fruit, 0, &random);
        assert_float_equal(pick_locate(&view, &camera, fruit.box).diameter, 2 * fruit.radius, 0.04 * fruit.radius);
    }
}

static void expect_refusal(Box box, PickStatus status) {
    Pick pick = pick_locate(&view, &camera, box);
    assert_string_equal(pick_status_name(pick.status), pick_status_name(status));
    assert_true(isnan(pick.position[0]) && isnan(pick.position[2]) && isnan(pick.diameter));
}

static void doubtful_depth_gives_no_position(void **state) {
    (void)state;
    fill(everything, 3000);
    fill((Box){403, 103, 457, 157}, 0); // only the background around it was measured
    expect_refusal(square, PICK_NO_DEPTH);
    fill((Box){403, 103, 457, 157}, UINT16_MAX);
    expect_refusal(square, PICK_NO_DEPTH);
    fill(square, 800);
    fill((Box){400, 100, 443, 160}, 600); // a leaf hides most of it
    expect_refusal(square, PICK_AMBIGUOUS);
    fill(square, 3000);
    fill((Box){422, 100, 438, 160}, 800); // a thin object, with more background than itself in its box
    expect_refusal(square, PICK_AMBIGUOUS);
    for (int x = 0; x < 60; x++) // no surface at all
        fill((Box){400 + x, 100, 401 + x, 160}, (uint16_t)(500 + 20 * x));
    expect_refusal(square, PICK_AMBIGUOUS);

    const Box unusable[] = {{10, 10, 11, 11}, {20, 20, 10, 10}, {-90, 0, -10, 50}, {NAN, 0, 9, 9}, {0, 0, INFINITY, 9}};
    for (int i = 0; i < COUNT_OF(unusable); i++)
        expect_refusal(unusable[i], PICK_NO_DEPTH);
}

// As when it is nearer than the camera's range.
static void an_unmeasured_fruit_is_not_placed_on_its_surroundings(void **state) {
    (void)state;
    fill(everything, 3000);
    fill((Box){415, 100, 445, 160}, 0); // the background shows on both sides of it
    expect_refusal(square, PICK_AMBIGUOUS);
    for (int right = 424; right <= 436; right += 4) {
        fill(everything, 3000);
        fill(square, 0);
        fill((Box){380, 80, right, 180}, 700); // a leaf
        expect_refusal(square, PICK_AMBIGUOUS);
    }
    fill(everything, 3000);
    fill(square, 800);
    fill((Box){400, 100, 430, 160}, 0); // the half that was measured ends at the box
    assert_float_equal(pick_locate(&view, &camera, square).position[2], 0.8, 1e-6);
    Random random = random_stream(9, 0);
    for (int y = 0; y < HEIGHT; y++) // scattered holes, among foliage at the fruit's own depth
        for (int x = 0; x < WIDTH; x++)
            values[y][x] = random_below(&random, 2) ? 800 : 0;
    assert_int_equal(pick_locate(&view, &camera, square).status, PICK_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fruit_is_located_past_holes_and_leaves),
        cmocka_unit_test(a_flat_face_is_located_exactly),
        cmocka_unit_test(a_ball_is_measured),
        cmocka_unit_test(doubtful_depth_gives_no_position),
        cmocka_unit_test(an_unmeasured_fruit_is_not_placed_on_its_surroundings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
