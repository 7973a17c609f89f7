#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/image_cache.h"
#include "data/loader.h"
#include "nn/math/compose.h"
#include "tests/support/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 96, IMAGES = 7, CLASSES = 3, BATCH = 4, IMAGE_BYTES = 3 * SIZE * (SIZE * 3 / 4) + IMAGE_SLACK };

// Black pictures of twice the input's size, some upright. The first three hold a red, a green and a blue rectangle.
static Label labels[CLASSES] = {{.box = {20, 30, 80, 70}, .class_index = 0},
                                {.box = {90, 100, 130, 180}, .class_index = 1},
                                {.box = {120, 10, 180, 60}, .class_index = 2}};
static Sample samples[IMAGES];
static Dataset dataset = {.samples = samples, .sample_count = IMAGES, .class_count = CLASSES};
static Subset all = {&dataset, (int[IMAGES]){0, 1, 2, 3, 4, 5, 6}, IMAGES};
static Error error;

static int paint_images(void **state) {
    (void)state;
    const char *stem = scratch_path("painted");
    for (int i = 0; i < IMAGES; i++) {
        Image image = {i % 2 ? 144 : 192, i % 2 ? 192 : 144, NEW(uint8_t, 3 * 144 * 192 + IMAGE_SLACK)};
        samples[i] = (Sample){.path = text_format("%s-%d.png", stem, i),
                              .width = image.width,
                              .height = image.height,
                              .labels = &labels[i % CLASSES],
                              .label_count = i < CLASSES};
        for (int y = labels[i % CLASSES].box.top; i < CLASSES && y < labels[i].box.bottom; y++)
            for (int x = labels[i].box.left; x < labels[i].box.right; x++)
                image.pixels[3 * (y * image.width + x) + i] = 255;
        assert_true(image_write(samples[i].path, &image, &error));
        free(image.pixels);
    }
    return 0;
}

static Loader *open_loader(const Subset *subset, int threads, size_t cache_bytes) {
    return loader_create(subset, &(LoaderOptions){SIZE, BATCH, 5, threads, cache_bytes, NULL, 0, 0});
}

static Batch load(Loader *loader, Augmentation augmentation, int epoch, int index) {
    Batch batch;
    assert_true(loader_batch(loader, &augmentation, epoch, index, &batch, &error));
    assert_true(batch.target_count <= loader_most_targets(loader, &augmentation));
    for (int i = 1; i < batch.target_count; i++)
        assert_true(batch.targets[i - 1].image <= batch.targets[i].image);
    return batch;
}

// The hull of the pixels in which one primary stands out by more than `threshold`.
static Box find_colour(const Composition *composition, int primary, float threshold) {
    Box hull = {SIZE, SIZE, 0, 0};
    for (int y = 0; y < SIZE; y++)
        for (int x = 0; x < SIZE; x++) {
            Colour colour = compose_pixel(composition, x, y);
            float levels[] = {colour.red, colour.green, colour.blue};
            if (levels[primary] - fminf(colour.red, fminf(colour.green, colour.blue)) > threshold)
                hull =
                    (Box){fminf(hull.left, x), fminf(hull.top, y), fmaxf(hull.right, x + 1), fmaxf(hull.bottom, y + 1)};
        }
    return hull;
}

// Keys follow the samples' order, so they tell how often a picture is used.
static int count_uses(const Composition *composition, uint64_t key) {
    int uses = 0;
    for (int scene = 0; scene < composition->scene_count; scene++)
        for (int tile = 0; tile < composition->scenes[scene].tile_count; tile++)
            uses += composition->scenes[scene].tiles[tile].key == key;
    return uses;
}

static void assert_boxes_follow_pixels(Augmentation augmentation, float threshold, float tolerance) {
    uint64_t first_key = tile_keys_reserve(0);
    Loader *loader = open_loader(&all, 1, SIZE_MAX);
    bool turns = augmentation.degrees || augmentation.shear || augmentation.perspective;
    int checked = 0;
    for (int epoch = 0; checked < 40; epoch++) {
        assert_true(epoch < 200);
        Batch batch = load(loader, augmentation, epoch, 0);
        for (const Target *target = batch.targets; target < batch.targets + batch.target_count; target++) {
            const Composition *composition = &batch.compositions[target->image];
            Box box = target->box;
            // The clipped hull of a turned box is looser than what stays in view.
            bool clipped = box.left == 0 || box.top == 0 || box.right == SIZE || box.bottom == SIZE;
            if (count_uses(composition, first_key + target->class_index) != 1 || (turns && clipped))
                continue;
            Box found = find_colour(composition, target->class_index, threshold);
            assert_float_equal(found.left, box.left, tolerance);
            assert_float_equal(found.top, box.top, tolerance);
            assert_float_equal(found.right, box.right, tolerance);
            assert_float_equal(found.bottom, box.bottom, tolerance);
            checked++;
        }
    }
    loader_free(loader);
}

static void boxes_follow_the_pixels(void **state) {
    (void)state;
    assert_boxes_follow_pixels((Augmentation){0}, 127, 1e-4f);
    assert_boxes_follow_pixels((Augmentation){.flip_horizontal = 0.5f, .flip_vertical = 0.5f}, 127, 1e-4f);
    assert_boxes_follow_pixels((Augmentation){.mosaic = 1}, 127, 1e-4f);
    assert_boxes_follow_pixels((Augmentation){.translate = 0.3f}, 127, 0.51f);
    assert_boxes_follow_pixels((Augmentation){.scale = 0.9f}, 127, 0.51f);
    assert_boxes_follow_pixels((Augmentation){.degrees = 180}, 100, 1.3f);
    assert_boxes_follow_pixels((Augmentation){.shear = 15}, 100, 1.3f);
    assert_boxes_follow_pixels((Augmentation){.perspective = 0.003f}, 100, 1.3f);
    assert_boxes_follow_pixels((Augmentation){.mixup = 1}, 40, 1e-4f);
    assert_boxes_follow_pixels(DEFAULT_AUGMENTATION, 35, 1.3f);
    assert_boxes_follow_pixels((Augmentation){0.7f, 0.5f, 0.5f, 0.5f, 0.5f, 0.1f, 30, 5, 0.001f, 0.015f, 0.3f, 0.3f},
                               30, 1.6f);
}

static void an_epoch_shows_every_image_in_a_new_order(void **state) {
    (void)state;
    uint64_t first_key = tile_keys_reserve(0), orders[2][2 * BATCH];
    Loader *loader = open_loader(&all, 1, SIZE_MAX);
    assert_int_equal(loader_batch_count(loader), 2);
    for (int epoch = 0; epoch < 2; epoch++) {
        unsigned seen = 0;
        for (int i = 0; i < 2 * BATCH; i++) {
            orders[epoch][i] =
                load(loader, (Augmentation){0}, epoch, i / BATCH).compositions[i % BATCH].scenes[0].tiles[0].key;
            seen |= 1U << (orders[epoch][i] - first_key);
        }
        assert_int_equal(seen, (1 << IMAGES) - 1);
    }
    assert_memory_not_equal(orders[0], orders[1], sizeof orders[0]);
    assert_true(tile_keys_reserve(0) >= first_key + IMAGES);
    loader_free(loader);
}

static void assert_same_batches(Batch a, Batch b) {
    assert_int_equal(a.target_count, b.target_count);
    assert_memory_equal(a.targets, b.targets, a.target_count * sizeof(Target));
    for (int i = 0; i < BATCH * SIZE * SIZE; i += 7) {
        Colour first = compose_pixel(&a.compositions[i / SIZE / SIZE], i % SIZE, i / SIZE % SIZE);
        Colour second = compose_pixel(&b.compositions[i / SIZE / SIZE], i % SIZE, i / SIZE % SIZE);
        assert_memory_equal(&first, &second, sizeof first);
    }
}

static void batches_do_not_depend_on_threads_cache_or_order(void **state) {
    (void)state;
    const size_t bounds[] = {0, IMAGE_BYTES, 5 * IMAGE_BYTES, SIZE_MAX};
    const int numbers[] = {0, 1, 2, 3, 3, 40, 41, 42, 43, 1, 2, 4};
    for (int i = 0; i < COUNT_OF(bounds); i++) {
        Loader *loader = open_loader(&all, 3, bounds[i]);
        for (int j = 0; j < COUNT_OF(numbers); j++) {
            Augmentation augmentation = DEFAULT_AUGMENTATION;
            augmentation.mosaic = j < 7 ? 0.3f : 0;
            Loader *fresh = open_loader(&all, 0, SIZE_MAX);
            assert_same_batches(load(loader, augmentation, numbers[j] / 2, numbers[j] % 2),
                                load(fresh, augmentation, numbers[j] / 2, numbers[j] % 2));
            loader_free(fresh);
        }
        loader_free(loader);
    }
}

// A sample is known by its class in the targets, and by its tile's key in the pixels.
static void a_large_set_draws_mosaics_from_stretches_of_the_epoch(void **state) {
    (void)state;
    enum { COUNT = 2100, STRETCH = COUNT / 2, EACH = 10 };
    const char *path = scratch_path("dot.png");
    assert_true(image_write(path, &(Image){1, 1, (uint8_t[3 + IMAGE_SLACK]){0}}, &error));
    Sample *many = NEW(Sample, COUNT);
    Label *wholes = NEW(Label, COUNT);
    for (int i = 0; i < COUNT; i++) {
        wholes[i] = (Label){.box = {0, 0, 1, 1}, .class_index = i};
        many[i] = (Sample){.path = (char *)path, .width = 1, .height = 1, .labels = &wholes[i], .label_count = 1};
    }
    Dataset large = {.samples = many, .sample_count = COUNT, .class_count = COUNT};
    Subset subset = subset_of_all(&large);
    uint64_t first_key = tile_keys_reserve(1) + 1;
    Loader *loader = loader_create(&subset, &(LoaderOptions){.size = 16, .batch = EACH, .cache_bytes = SIZE_MAX});
    int *stretches = NEW(int, COUNT), targets = 0; // a bit for each that shows the sample
    for (int index = 0; index < COUNT / EACH; index++) {
        Batch batch = load(loader, DEFAULT_AUGMENTATION, 0, index);
        for (int i = 0; i < EACH * SCENE_TILES; i++) {
            uint64_t key = batch.compositions[i / SCENE_TILES].scenes[0].tiles[i % SCENE_TILES].key;
            assert_in_range(key, first_key, first_key + COUNT - 1);
            stretches[key - first_key] |= 1 << (index * EACH / STRETCH);
        }
        for (int i = 0; i < batch.target_count; i++, targets++) {
            bool shown = false;
            for (int tile = 0; tile < SCENE_TILES; tile++)
                shown |= batch.compositions[batch.targets[i].image].scenes[0].tiles[tile].key ==
                         first_key + (uint64_t)batch.targets[i].class_index;
            assert_true(shown);
        }
    }
    assert_true(targets > COUNT);
    for (int i = 0; i < COUNT; i++)
        assert_in_range(stretches[i], 1, 2);
    loader_free(loader);
    free(stretches);
    free(subset.indices);
    free(wholes);
    free(many);
}

static void only_needed_images_exceed_the_bound(void **state) {
    (void)state;
    ImageCache *cache = image_cache_create(&all, SIZE, 1, 2 * IMAGE_BYTES);
    assert_true(image_cache_hold(cache, 0, false) && image_cache_hold(cache, 1, false));
    assert_false(image_cache_hold(cache, 2, false));
    assert_true(image_cache_hold(cache, 2, true));
    assert_int_equal(image_cache_bytes(cache), 3 * IMAGE_BYTES);
    for (int i = 0; i < 3; i++) {
        Tile tile;
        assert_true(image_cache_wait(cache, i, &tile, &error));
        image_cache_release(cache, i);
    }
    assert_true(image_cache_hold(cache, 3, false));
    assert_int_equal(image_cache_bytes(cache), 2 * IMAGE_BYTES);
    image_cache_free(cache);
}

static void some_labels_are_not_trained(void **state) {
    (void)state;
    Box good = {10, 10, 50, 50};
    Label mixed[] = {{.box = good, .difficult = true},
                     {.box = good, .crowd = true},
                     {.box = good, .class_index = 1},
                     {.box = {10, 10, 14, 50}},
                     {.box = good, .class_index = 2}};
    Sample sample = samples[0];
    sample.labels = mixed;
    sample.label_count = COUNT_OF(mixed);
    Subset one = {&(Dataset){.samples = &sample, .sample_count = 1, .class_count = CLASSES}, all.indices, 1};
    Loader *loader = loader_create(&one, &(LoaderOptions){.size = SIZE, .batch = 2, .class_map = (int[]){0, -1, 7}});
    Batch batch = load(loader, (Augmentation){0}, 0, 0);
    const Target expected[] = {{{5, 17, 25, 37}, 7, 0}, {{5, 17, 25, 37}, 7, 1}};
    assert_int_equal(batch.target_count, 2);
    assert_memory_equal(batch.targets, expected, sizeof expected);
    loader_free(loader);
}

static void a_box_survives_while_a_tenth_of_it_shows(void **state) {
    (void)state;
    Sample sample = {.width = 1000, .height = 1000, .labels = &(Label){.box = {0, 0, 1000, 1000}}, .label_count = 1};
    AugmentSource source = {&(Subset){&(Dataset){.samples = &sample}, all.indices, 1}, NULL, 1000};
    Random random = {1};
    Targets targets = {0};
    for (int i = 0; i < 500; i++) {
        targets.count = 0;
        Composition composition =
            augment_plan(&source, &(Augmentation){.translate = 1}, 0, 0, &random, &(TileSamples){0}, &targets);
        const float *matrix = composition.scenes[0].to_canvas;
        assert_int_equal(targets.count, (1000 - fabsf(matrix[2])) * (1000 - fabsf(matrix[5])) > 1e5);
    }
    free(targets.items);
}

static void draws_cover_the_stated_ranges(void **state) {
    (void)state;
    enum { DRAWS = 4000, QUANTITIES = 6 };
    // Scale, mosaic point, where the canvas's centre lands, and the three gains.
    const float ranges[][2] = {{0.5f, 1.5f}, {48, 143}, {38.4f, 57.6f}, {0.985f, 1.015f}, {0.3f, 1.7f}, {0.6f, 1.4f}};
    float least[QUANTITIES], most[QUANTITIES];
    double flips = 0, blend_variance = 0;
    Augmentation augmentation = DEFAULT_AUGMENTATION;
    augmentation.mixup = 1;
    Random random = {2};
    Targets targets = {0};
    for (int i = 0; i < DRAWS; i++) {
        Composition drawn =
            augment_plan(&(AugmentSource){&all, NULL, SIZE}, &augmentation, 6, 0, &random, &(TileSamples){0}, &targets);
        const float *matrix = drawn.scenes[0].to_canvas;
        const float values[] = {1 / matrix[4],
                                drawn.scenes[0].tiles[3].left,
                                (SIZE - 0.5f - matrix[5]) / matrix[4] + 0.5f,
                                drawn.hsv_gain[0],
                                drawn.hsv_gain[1],
                                drawn.hsv_gain[2]};
        for (int j = 0; j < COUNT_OF(values); j++) {
            least[j] = i ? fminf(least[j], values[j]) : values[j];
            most[j] = i ? fmaxf(most[j], values[j]) : values[j];
        }
        flips += matrix[0] < 0;
        blend_variance += pow(drawn.blend - 0.5, 2) / DRAWS;
    }
    for (int j = 0; j < COUNT_OF(ranges); j++) {
        assert_float_equal(least[j], ranges[j][0], 0.005f * (ranges[j][1] - ranges[j][0]));
        assert_float_equal(most[j], ranges[j][1], 0.005f * (ranges[j][1] - ranges[j][0]));
    }
    assert_in_range(flips, 0.47 * DRAWS, 0.53 * DRAWS);
    assert_float_equal(blend_variance, 1.0f / 260, 3e-4f); // of Beta(32, 32)
    free(targets.items);
}

static void a_missing_image_is_named(void **state) {
    (void)state;
    Sample sample = {.path = "no/such/image.png", .width = 10, .height = 10};
    Loader *loader = open_loader(&(Subset){&(Dataset){.samples = &sample}, all.indices, 1}, 2, 0);
    assert_false(loader_batch(loader, &DEFAULT_AUGMENTATION, 0, 0, &(Batch){0}, &error));
    assert_non_null(strstr(error.message, sample.path));
    loader_free(loader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boxes_follow_the_pixels),
        cmocka_unit_test(an_epoch_shows_every_image_in_a_new_order),
        cmocka_unit_test(batches_do_not_depend_on_threads_cache_or_order),
        cmocka_unit_test(a_large_set_draws_mosaics_from_stretches_of_the_epoch),
        cmocka_unit_test(only_needed_images_exceed_the_bound),
        cmocka_unit_test(some_labels_are_not_trained),
        cmocka_unit_test(a_box_survives_while_a_tenth_of_it_shows),
        cmocka_unit_test(draws_cover_the_stated_ranges),
        cmocka_unit_test(a_missing_image_is_named),
    };
    return cmocka_run_group_tests(tests, paint_images, NULL);
}
