// detect, eval and gradcam, run as a user would on a model whose answers are known.
#include "base/files.h"
#include "base/memory.h"
#include "data/codec.h"
#include "data/split.h"
#include "nn/formats/model_file.h"
#include "tests/support/results.h"
#include "tests/support/scratch.h"
#include "tests/support/spots.h"

#include <jansson.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

// At half the size, 128x88 is padded by 2 pixels above, so these fill one cell each.
enum { WIDTH = 128, HEIGHT = 88 };
static const Detection spots[] = {{{32, 12, 48, 28}, 0, SPOT_RED}, {{96, 60, 112, 76}, 0, SPOT_BLUE}};

static const char *model_path;
static Error error;

static const char *add_photo(const char *name, int spot_count) {
    const char *path = scratch_path(name);
    char *folder = path_folder(path);
    assert_true(folder_create(folder, &error));
    free(folder);
    spots_write(path, WIDTH, HEIGHT, spots, spot_count);
    return path;
}

static int start(void **state) {
    (void)state;
    Model *model = spots_model();
    model_path = scratch_path("spots.safetensors");
    assert_true(model_write(model, model_path, &error));
    model_free(model);
    return 0;
}

static json_t *first_line(Outcome outcome) {
    if (outcome.status)
        fail_msg("%s", outcome.err);
    json_t *line = json_loads(outcome.out, JSON_DISABLE_EOF_CHECK, NULL);
    assert_non_null(line);
    return line;
}

static void detect_reports_boxes_in_the_photos_pixels(void **state) {
    (void)state;
    const char *photo = add_photo("one.png", 2), *name;
    json_t *line = first_line(RUN_ESPALIER("detect", model_path, photo, "--json"));
    int width, height;
    double score, box[4];
    assert_int_equal(json_unpack(line, "{si si s[{ss sf s[ffff]} {}!]}", "width", &width, "height", &height,
                                 "detections", "class", &name, "score", &score, "xyxy", box, box + 1, box + 2, box + 3),
                     0);
    assert_true(width == WIDTH && height == HEIGHT);
    assert_string_equal(name, "red");
    assert_float_equal(score, 1 / (1 + exp(-3)) / (1 + exp(-4)), 1e-3);
    assert_memory_equal(box, ((double[]){32, 12, 48, 28}), sizeof box);
    json_decref(line);

    assert_contains(RUN_ESPALIER("detect", model_path, add_photo("é\xFF.png", 0), "--json").out, "/é\uFFFD.png");

    Outcome blue = RUN_ESPALIER("detect", model_path, photo, "--classes", "Blue");
    assert_contains(blue.out, "(128x88): 1 detection\n  0.865  [  96,   60,  112,   76]  blue\n");
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--classes", "red,blu"), 2, "did you mean 'blue'");
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--json=1"), 2, "--json takes no value");
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--c=1"), 2, "--c is short for more than one option");
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--out", scratch_path("a.jpg")), 1, "takes a folder");
    assert_contains(RUN_ESPALIER("help", "detect").out, "usage: espalier detect");
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--size", "60"), 1, "64");
}

static void detect_goes_on_past_a_broken_image(void **state) {
    (void)state;
    add_photo("mixed/a.png", 1);
    add_photo("mixed/deeper/c.jpg", 0);
    scratch_text("mixed/b.png", "no picture");
    scratch_text("mixed/._a.png", "what macOS leaves");
    scratch_text("mixed/notes.txt", "no picture either");
    Outcome outcome = RUN_ESPALIER("detect", model_path, scratch_path("mixed"), "--out", scratch_path("mixed/out"));
    expect_failure(outcome, 1, "b.png");
    assert_contains(outcome.out, "a.png (128x88): 1 detection");
    assert_contains(outcome.out, "c.jpg (128x88): 0 detections");
    assert_true(file_exists(scratch_path("mixed/out/deeper/c-boxes.jpg")));
    // The first run's pictures are no inputs of the second.
    expect_failure(RUN_ESPALIER("detect", model_path, scratch_path("mixed"), "--out", scratch_path("mixed/out")), 1,
                   "1 of 3 images");
}

static Image read_image(const char *path) {
    Image image;
    if (!image_read(path, &image, &error))
        fail_msg("%s", error.message);
    return image;
}

// The rectangle in which two pictures differ.
static Box changes(const char *first, const char *second) {
    Image a = read_image(first), b = read_image(second);
    assert_true(a.width == b.width && a.height == b.height);
    Box box = {INFINITY, INFINITY, 0, 0};
    for (int y = 0; y < a.height; y++)
        for (int x = 0; x < a.width; x++)
            if (memcmp(a.pixels + (y * a.width + x) * 3, b.pixels + (y * a.width + x) * 3, 3) != 0)
                box = (Box){fminf(box.left, x), fminf(box.top, y), fmaxf(box.right, x + 1), fmaxf(box.bottom, y + 1)};
    free(a.pixels);
    free(b.pixels);
    return box;
}

static void pictures_replace_no_input_and_not_one_another(void **state) {
    (void)state;
    const char *spring = add_photo("spring/row.png", 1), *autumn = add_photo("autumn/row.png", 0);
    const char *in_the_way = add_photo("spring/row-boxes.png", 2), *copy = add_photo("copy.png", 2);
    Outcome outcome = RUN_ESPALIER("detect", model_path, spring, autumn, in_the_way, "--out", scratch_path("spring"));
    assert_int_equal(outcome.status, 0);
    assert_true(changes(in_the_way, copy).right == 0);
    assert_true(changes(spring, scratch_path("spring/row-boxes-2.png")).right > 0);
    assert_true(changes(autumn, scratch_path("spring/row-boxes-3.png")).right == 0);
    expect_failure(RUN_ESPALIER("detect", model_path, scratch_path("autumn"), "--out", scratch_path("autumn/.")), 1,
                   "another folder");
}

static void only_untouched_results_are_replaced(void **state) {
    (void)state;
    const char *photo = add_photo("again.png", 1), *out = scratch_path("again");
    for (int run = 0; run < 3; run++)
        assert_contains(RUN_ESPALIER("detect", model_path, photo, "--out", out).out, "again-boxes.png");
    const char *own[] = {scratch_text("again/again-boxes.png", "mine"),
                         scratch_text("again/again-gradcam.npy", "mine")};
    for (int run = 0; run < 2; run++) {
        assert_contains(RUN_ESPALIER("detect", model_path, photo, "--out", out).out, "again-boxes-2.png");
        assert_contains(RUN_ESPALIER("gradcam", model_path, photo, "--out", out).out, "again-gradcam-2.png");
    }
    for (int i = 0; i < COUNT_OF(own); i++) {
        char *text = file_read_text(own[i], 100, &error);
        assert_non_null(text);
        assert_string_equal(text, "mine");
        free(text);
    }
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--out", own[0]), 1, "takes a folder");
}

static void pictures_stay_out_of_data_sets(void **state) {
    (void)state;
    const char *photo = add_photo("sets/beside/a.png", 1);
    scratch_text("sets/beside/a.xml", "<annotation/>");
    add_photo("sets/apart/images/a.png", 1);
    scratch_text("sets/apart/labels/a.txt", "");
    add_photo("loose/beside/b.png", 1);
    scratch_text("loose/beside/b.txt", "a note");
    static const char *const places[] = {"sets/beside", "sets/beside/new/boxes", "sets/apart/images", "sets/apart/new"};
    for (int i = 0; i < COUNT_OF(places); i++)
        expect_failure(RUN_ESPALIER("detect", model_path, photo, "--out", scratch_path(places[i])), 1, "data set");
    expect_failure(RUN_ESPALIER("gradcam", model_path, scratch_path("loose"), "--out", scratch_path("sets")), 1,
                   "data set");
    const char *sets = scratch_path("sets"), *within = scratch_path("sets/boxes");
    expect_failure(RUN_ESPALIER("detect", model_path, sets, "--out", within), 1, "data set");
    scratch_text("sets/classes.txt", "red");
    expect_failure(RUN_ESPALIER("detect", model_path, photo, "--out", within), 1, "data set");
    assert_false(folder_exists(scratch_path("sets/beside/new")) || folder_exists(within));
    assert_int_equal(RUN_ESPALIER("detect", model_path, photo, "--out", scratch_path("loose/beside")).status, 0);
}

static void gradcam_writes_a_raw_map_that_covers_the_padding(void **state) {
    (void)state;
    const char *photo = add_photo("two.png", 2), *out = scratch_path("heat"), *array, *layer;
    json_t *line = first_line(RUN_ESPALIER("gradcam", model_path, photo, "--out", out, "--per", "detection", "--json"));
    double extent[4];
    int place;
    assert_int_equal(json_unpack(line, "{s[{} {ss s[i!] s[s!] s[ffff]}!]}", "maps", "array", &array, "detections",
                                 &place, "layers", &layer, "extent", extent, extent + 1, extent + 2, extent + 3),
                     0);
    assert_string_equal(path_name(array), "two-gradcam-2-blue.npy");
    assert_int_equal(place, 1);
    assert_string_equal(layer, "colours");
    assert_memory_equal(extent, ((double[]){0, -4, 128, 92}), sizeof extent);

    size_t size;
    char *bytes = file_read(array, 1000, &size, &error);
    assert_int_equal(size, 128 + 6 * 8 * sizeof(float));
    assert_memory_equal(bytes, "\x93NUMPY\1\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (6, 8), }", 69);
    // Each colour's channel is 1 in one cell. Both raise objectness, by 13 and 12; blue also raises its class, by 14.
    double object = 1 / (1 + exp(-2)), blue = 1 / (1 + exp(-4)), share = object * blue / (6 * 8), expected[6][8] = {0};
    expected[1][2] = share * 13 * (1 - object);
    expected[4][6] = share * (12 * (1 - object) + 14 * (1 - blue));
    for (int i = 0; i < 6 * 8; i++)
        assert_float_equal(((float *)(bytes + 128))[i], expected[i / 8][i % 8], 1e-4);
    free(bytes);
    json_decref(line);
}

// Against detect's picture, which has the same box, only the heat differs.
static void gradcam_centres_the_heat_on_the_object(void **state) {
    (void)state;
    const char *photo = scratch_path("three.png"), *out = scratch_path("heat");
    spots_write(photo, WIDTH, HEIGHT, &(Detection){{48, 44, 64, 60}, 0, SPOT_BLUE}, 1);
    assert_int_equal(RUN_ESPALIER("detect", model_path, photo, "--out", out).status, 0);
    assert_int_equal(RUN_ESPALIER("gradcam", model_path, photo, "--out", out, "--per", "class").status, 0);
    assert_false(file_exists(scratch_path("heat/three-gradcam-red.png")));
    Box heat = changes(scratch_path("heat/three-boxes.png"), scratch_path("heat/three-gradcam-blue.png"));
    assert_float_equal((heat.left + heat.right) / 2, 56, 0.6);
    assert_float_equal(heat.bottom - 52, heat.right - 56, 0.6); // the box's caption hides the top
}

static void gradcam_says_what_is_missing(void **state) {
    (void)state;
    const char *photo = add_photo("empty.png", 0), *out = scratch_path("heat");
    expect_failure(RUN_ESPALIER("gradcam", model_path, photo), 2, "--out");
    expect_failure(RUN_ESPALIER("gradcam", model_path, photo, "--out", out, "--layer", "detect"), 1, "are colours");
    expect_failure(RUN_ESPALIER("gradcam", model_path, photo, "--out", out), 0, "nothing was detected");
}

static double printed_number(Outcome outcome, const char *key) {
    json_t *line = first_line(outcome);
    double number = json_number_value(json_object_get(line, key));
    json_decref(line);
    return number;
}

// The blue label is 16x20, so its IoU is 0.8.
static void eval_scores_coco_data_and_saves_its_ids(void **state) {
    (void)state;
    add_photo("coco/a.png", 0);
    add_photo("coco/b.png", 2);
    const char
        *results = scratch_path("results.json"),
        *data = scratch_text(
            "coco/instances.json",
            "{\"images\": [{\"id\": \"007\", \"file_name\": \"b.png\"}, {\"id\": 5, \"file_name\": \"a.png\"}],"
            "\"categories\": [{\"id\": 9, \"name\": \"red\"}, {\"id\": 3, \"name\": \"Blue\"}], \"annotations\": ["
            "{\"image_id\": \"007\", \"category_id\": 9, \"bbox\": [32, 12, 16, 16]},"
            "{\"image_id\": \"007\", \"category_id\": 3, \"bbox\": [96, 60, 16, 20]}]}");
    Outcome outcome = RUN_ESPALIER("eval", model_path, data, "--json", "--save-detections", results);
    assert_float_equal(printed_number(outcome, "map50_95"), (1 + 0.7) / 2, 1e-6);
    json_t *saved = json_load_file(results, 0, NULL);
    const char *image;
    int red, blue;
    double box[4];
    assert_int_equal(json_unpack(saved, "[{si} {ss si s[ffff]}!]", "category_id", &red, "image_id", &image,
                                 "category_id", &blue, "bbox", box, box + 1, box + 2, box + 3),
                     0);
    assert_true(red == 9 && blue == 3);
    assert_string_equal(image, "007");
    assert_memory_equal(box, ((double[]){96, 60, 16, 16}), sizeof box);
    json_decref(saved);

    assert_contains(RUN_ESPALIER("eval", model_path, data, "--protocol", "yolov5").out, "0.995     0.995  red\n");
    expect_failure(RUN_ESPALIER("eval", model_path, data, "--save-detections", results), 1, "--overwrite");
    expect_failure(RUN_ESPALIER("eval", model_path, data, "--save-detections", data, "--overwrite"), 1, "inside");
    expect_failure(RUN_ESPALIER("eval", model_path, data, "--split", "test"), 1, "no test split");
}

static void eval_uses_the_split_that_the_model_recorded(void **state) {
    (void)state;
    enum { IMAGES = 10 };
    for (int i = 0; i < IMAGES; i++) {
        char name[32];
        snprintf(name, sizeof name, "yolo/%d.png", i);
        FILE *photo = fopen(add_photo(name, 1), "ab"); // identical files would not be split
        assert_true(photo && fputc(i, photo) == i && fclose(photo) == 0);
        snprintf(name, sizeof name, "yolo/%d.txt", i);
        scratch_text(name, "0 0.3125 0.22727 0.125 0.18182\n");
    }
    scratch_text("yolo/classes.txt", "red\n");
    const char *data = scratch_path("yolo"), *trained = scratch_path("trained.safetensors");
    Dataset *dataset = dataset_open(data, &(DatasetOptions){0}, &error);
    Model *model = spots_model();
    assert_true(split_complete(dataset, 0, &model->split, &error) && model_write(model, trained, &error));
    Subset validation = subset_of_split(dataset, SPLIT_VALIDATION);
    assert_in_range(validation.count, 1, IMAGES - 1);
    assert_true(printed_number(RUN_ESPALIER("eval", trained, data, "--json"), "images") == validation.count);
    assert_true(printed_number(RUN_ESPALIER("eval", trained, data, "--json", "--split", "all"), "images") == IMAGES);
    assert_true(printed_number(RUN_ESPALIER("eval", model_path, data, "--json"), "images") == IMAGES);
    free(validation.indices);
    model_free(model);
    dataset_free(dataset);
}

// Every cell of a 192x128 input is one red object, which makes 384.
static void eval_says_when_objects_outnumber_the_detections_that_count(void **state) {
    (void)state;
    enum { COLUMNS = 24, ROWS = 16, CELL = 8 };
    const char *labels = scratch_text("crowd/a.txt", ""), *data = scratch_path("crowd");
    scratch_text("crowd/classes.txt", "red\n");
    FILE *file = fopen(labels, "w");
    assert_non_null(file);
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            fprintf(file, "0 %f %f %f %f\n", (column + 0.5) / COLUMNS, (row + 0.5) / ROWS, 1.0 / COLUMNS, 1.0 / ROWS);
    fclose(file);
    Detection all = {{0, 0, COLUMNS * CELL, ROWS * CELL}, 0, SPOT_RED};
    spots_write(scratch_path("crowd/a.png"), COLUMNS * CELL, ROWS * CELL, &all, 1);

    Outcome outcome = RUN_ESPALIER("eval", model_path, data, "--size", "192", "--json");
    assert_contains(outcome.err, "--max-detections 800");
    assert_float_equal(printed_number(outcome, "recall"), 100.0 / (ROWS * COLUMNS), 1e-6);
    const char *results = scratch_path("crowd.json");
    outcome = RUN_ESPALIER("eval", model_path, data, "--size", "192", "--json", "--max-detections", "800",
                           "--save-detections", results);
    assert_null(strstr(outcome.err, "warning"));
    assert_float_equal(printed_number(outcome, "map50"), 1, 1e-6);
    outcome = RUN_ESPALIER("eval", results, data, "--json", "--max-detections", "800");
    assert_float_equal(printed_number(outcome, "map50"), 1, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(detect_reports_boxes_in_the_photos_pixels),
        cmocka_unit_test(eval_says_when_objects_outnumber_the_detections_that_count),
        cmocka_unit_test(detect_goes_on_past_a_broken_image),
        cmocka_unit_test(pictures_replace_no_input_and_not_one_another),
        cmocka_unit_test(only_untouched_results_are_replaced),
        cmocka_unit_test(pictures_stay_out_of_data_sets),
        cmocka_unit_test(gradcam_writes_a_raw_map_that_covers_the_padding),
        cmocka_unit_test(gradcam_centres_the_heat_on_the_object),
        cmocka_unit_test(gradcam_says_what_is_missing),
        cmocka_unit_test(eval_scores_coco_data_and_saves_its_ids),
        cmocka_unit_test(eval_uses_the_split_that_the_model_recorded),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
