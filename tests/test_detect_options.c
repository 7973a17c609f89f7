// --save, --tile and --depth, run as a user would on a model whose answers are known.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/dataset.h"
#include "nn/formats/model_file.h"
#include "tests/support/footage.h"
#include "tests/support/results.h"
#include "tests/support/spots.h"
#include "tests/support/workspace.h"

#include <png.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { WIDTH = 128, HEIGHT = 88 };
static const Detection spots[] = {{{32, 12, 48, 28}, 0, SPOT_RED}, {{96, 60, 112, 76}, 0, SPOT_BLUE}};
static const char *const odd_names[] = {"<r&d> \"青花椒\"", "sky blue"};

static const char *model_path;
static Error error;

static int start(void **state) {
    (void)state;
    Model *model = spots_model();
    for (int i = 0; i < COUNT_OF(odd_names); i++) {
        free(model->class_names[i]);
        model->class_names[i] = text_copy(odd_names[i]);
    }
    model_path = scratch_path("spots.safetensors");
    assert_true(model_write(model, model_path, &error));
    model_free(model);
    return 0;
}

static void put_spots(const char *path, int count) {
    put_text(path, ""); // for its folders
    spots_write(path, WIDTH, HEIGHT, spots, count);
}

static void expect_sample(const Dataset *dataset, const json_t *line) {
    const char *saved = json_string_value(json_object_get(line, "saved"));
    const Sample *sample = dataset->samples;
    while (strcmp(sample->path, saved) != 0)
        assert_true(++sample < dataset->samples + dataset->sample_count);
    assert_true(sample->width == figure(line, NULL, "width") && sample->height == figure(line, NULL, "height"));
    const json_t *detections = json_object_get(line, "detections");
    assert_int_equal(sample->label_count, json_array_size(detections));
    for (int i = 0; i < sample->label_count; i++) {
        const json_t *detection = json_array_get(detections, i), *corners = json_object_get(detection, "xyxy");
        assert_string_equal(dataset->class_names[sample->labels[i].class_index],
                            json_string_value(json_object_get(detection, "class")));
        Box box = sample->labels[i].box;
        const float sides[] = {box.left, box.top, box.right, box.bottom};
        for (int side = 0; side < 4; side++)
            assert_float_equal(sides[side], json_number_value(json_array_get(corners, side)), 0.01);
    }
}

static void expect_text(const char *path, const char *part) {
    char *text = file_read_text(path, 1 << 20, &error);
    assert_non_null(text);
    assert_contains(text, part);
    free(text);
}

static void saved_labels_read_back(void **state) {
    (void)state;
    const char *const photos[] = {"a/one.png",
                                  "a/deep/one.png",
                                  "a/classes.png",
                                  "a/train.png",
                                  "a/<&'é\\\t.png",
                                  "a/bad\xFF"
                                  ".png",
                                  "b/one.png",
                                  "b/ONE.png",
                                  ".hidden.png"};
    for (int i = 0; i < COUNT_OF(photos); i++)
        put_spots(photos[i], (i + 2) % 3);
    put_photo("b/one.jpg", 6);
    const char *const styles[] = {"voc", "yolo", "coco"};
    for (int style = 0; style < COUNT_OF(styles); style++) {
        const char *out = styles[style];
        Outcome outcome =
            RUN_ESPALIER("detect", model_path, "a", "b", ".hidden.png", "--save", out, "--out", out, "--json");
        assert_int_equal(outcome.status, 0);
        Problems problems = {0};
        Dataset *dataset = dataset_inspect(out, NULL, &problems);
        if (problems.count)
            fail_msg("%s", problems.items[0].text);
        assert_int_equal(dataset->sample_count, COUNT_OF(photos) + 1);
        json_t *lines = lines_of(outcome);
        for (int i = 0; i < dataset->sample_count; i++)
            expect_sample(dataset, json_array_get(lines, (size_t)i));
        json_decref(lines);
        problems_free(&problems);
        dataset_free(dataset);
        assert_int_equal(RUN_ESPALIER("check", out).status, 0);
    }
    assert_int_equal(file_size("voc/one.png"), file_size("a/one.png"));
    expect_text("voc/one.xml", "Model-labelled");
    expect_text("coco/annotations.json", "Model-labelled");
    expect_text("yolo/deep/classes.txt", "\nsky blue\n");
}

static void each_frame_of_a_video_is_saved(void **state) {
    (void)state;
    const char *clip = footage_make("walk.mov", 3, WORDS("-c:v", "png"));
    Outcome outcome = RUN_ESPALIER("detect", model_path, clip, "--save", "yolo", "--out", "out", "--tile", "--json");
    assert_int_equal(outcome.status, 0);
    json_t *lines = lines_of(outcome);
    Dataset *dataset = dataset_open("out", NULL, &error);
    assert_non_null(dataset);
    assert_int_equal(dataset->sample_count, 3);
    assert_string_equal(dataset->samples[2].name, "walk_frame000002.jpg");
    assert_true(dataset->samples[2].label_count > 0);
    for (size_t i = 0; i < 3; i++)
        expect_sample(dataset, json_array_get(lines, i));
    dataset_free(dataset);
    json_decref(lines);
}

static void saving_risks_no_label_and_no_input(void **state) {
    (void)state;
    put_spots("photos/one.png", 2);
    put_text("photos/broken.png", "not a picture");
    expect_failure(RUN_ESPALIER("detect", model_path, "photos", "--save", "voc"), 2, "needs --out");
    expect_failure(RUN_ESPALIER("detect", model_path, "photos", "--save", "voc", "--out", "photos/new"), 1, "inside");
    assert_false(folder_exists("photos/new"));
    expect_failure(RUN_ESPALIER("detect", model_path, "typo.png", "--save", "voc", "--out", "out"), 1, "typo.png");
    expect_failure(RUN_ESPALIER("detect", model_path, "photos", "--save", "coco", "--out", "out"), 1, "broken.png");
    expect_text("out/annotations.json", "one.png");
    put_text("out/annotations.json", "corrected");
    expect_failure(RUN_ESPALIER("detect", model_path, "photos/one.png", "--save", "coco", "--out", "out"), 1,
                   "not empty");
    expect_text("out/annotations.json", "corrected");
}

// Tiles of 64 that overlap by a quarter start every 48 pixels here, so the model's cells of 8 stay on the spots.
static void tiles_find_every_spot_of_a_crowd_once(void **state) {
    (void)state;
    enum { SIDE = 64 + 48 * 6, ACROSS = SIDE / 8, COUNT = ACROSS * 24 };
    Detection crowd[COUNT];
    char labels[COUNT * 48], *end = labels;
    for (int i = 0; i < COUNT; i++) {
        int left = i % ACROSS * 8, top = i / ACROSS * 8 + 40;
        crowd[i] = (Detection){{left, top, left + 8, top + 8}, 0, i % 3 == 0};
        end += sprintf(end, "%d %f %f %f %f\n", i % 3 == 0, (left + 4.0) / SIDE, (top + 4.0) / SIDE, 8.0 / SIDE,
                       8.0 / SIDE);
    }
    put_text("data/crowd.txt", labels);
    put_text("data/classes.txt", "<r&d> \"青花椒\"\nsky blue\n");
    spots_write("data/crowd.png", SIDE, SIDE, crowd, COUNT);
    json_t *result = result_of(RUN_ESPALIER("eval", model_path, "data", "--tile", "--tile-overlap", "0.25", "--json"));
    assert_true(figure(result, NULL, "map50_95") > 0.99);
    json_decref(result);
    result = result_of(RUN_ESPALIER("eval", model_path, "data", "--json"));
    assert_true(figure(result, NULL, "map50") < 0.01);
    json_decref(result);

    result = result_of(RUN_ESPALIER("detect", model_path, "data", "--tile", "--tile-overlap", "0.25", "--json"));
    int small = 0; // the whole photo adds its own large cells
    for (size_t i = 0; i < json_array_size(json_object_get(result, "detections")); i++) {
        const json_t *corners = json_object_get(json_array_get(json_object_get(result, "detections"), i), "xyxy");
        small += json_number_value(json_array_get(corners, 2)) - json_number_value(json_array_get(corners, 0)) == 8;
    }
    assert_int_equal(small, COUNT);
    json_decref(result);
    assert_contains(RUN_ESPALIER("detect", model_path, "data", "--size", "352").err, "limit of 1000 detections");
    expect_failure(RUN_ESPALIER("detect", model_path, "data", "--tile", "64"), 2, "--tile-size 64");
}

// The red spot is at 800 units and the blue one is a hole, before a background at 2000.
static void put_depth(const char *path, int width, unsigned format) {
    static uint16_t values[HEIGHT * WIDTH * 3];
    for (int i = 0; i < HEIGHT * WIDTH; i++)
        values[i] = i / WIDTH >= 60 ? 0 : i % WIDTH / 16 == 2 && i / WIDTH >= 12 && i / WIDTH < 28 ? 800 : 2000;
    put_text(path, "");
    png_image image = {.version = PNG_IMAGE_VERSION, .width = width, .height = HEIGHT, .format = format};
    assert_true(png_image_write_to_file(&image, path, 0, values, 0, NULL));
}

#define LOCATE(input, ...) RUN_ESPALIER("detect", model_path, input, "--depth", __VA_ARGS__)
#define CAMERA "--intrinsics", "100,110,63.5,43.5"

static void expect_positions(Outcome outcome, double z) {
    json_t *line = result_of(outcome);
    double place[3];
    const char *reason;
    assert_int_equal(json_unpack(line, "{s[{s[fff]} {sn ss}]}", "detections", "position", place, place + 1, place + 2,
                                 "position", "position_status", &reason),
                     0);
    assert_float_equal(place[0], z * -24 / 100, 1e-5);
    assert_float_equal(place[1], z * -24 / 110, 1e-5);
    assert_float_equal(place[2], z, 1e-5);
    assert_string_equal(reason, "no_depth");
    json_decref(line);
}

static void depth_adds_positions(void **state) {
    (void)state;
    put_spots("photos/row/a_Color.png", 2);
    put_depth("depth/row/a_Depth.png", WIDTH, PNG_FORMAT_LINEAR_Y);
    expect_positions(LOCATE("photos/row/a_Color.png", "depth/row/a_Depth.png", CAMERA, "--json"), 0.8);
    expect_positions(LOCATE("photos", "depth", CAMERA, "--depth-scale", "0.0001", "--json"), 0.08);
    const char *const cameras[] = {
        "{\"width\": 128, \"height\": 88, \"ppx\": 63.5, \"ppy\": 43.5, \"fx\": 100, \"fy\": 110}",
        "{\"k\": [100, 0, 63.5, 0, 110, 43.5, 0, 0, 1]}",
        "{\"width\": 128, \"height\": 88, \"K\": [100, 0, 0, 0, 110, 0, 63.5, 43.5, 1]}",
        "{\"camera_matrix\": [[100, 0, 63.5], [0, 110, 43.5], [0, 0, 1]]}",
        "{\"camera_matrix\": {\"rows\": 3, \"cols\": 3, \"data\": [100, 0, 63.5, 0, 110, 43.5, 0, 0, 1]}}"};
    for (int i = 0; i < COUNT_OF(cameras); i++) {
        put_text("camera.json", cameras[i]);
        expect_positions(LOCATE("photos", "depth", "--intrinsics", "camera.json", "--json"), 0.8);
    }
    put_spots("both/a_rgb.png", 2);
    put_depth("both/a_depth.png", WIDTH, PNG_FORMAT_LINEAR_Y);
    expect_positions(LOCATE("both", "both", CAMERA, "--json"), 0.8);

    put_spots("photos/alone.png", 1);
    Outcome outcome = LOCATE("photos", "depth", CAMERA);
    expect_failure(outcome, 1, "alone.png: has no depth picture");
    assert_contains(outcome.out, "at (-0.192, -0.175, 0.800) m\n");
    assert_contains(outcome.out, "sky blue  no position (no_depth)\n");
    expect_failure(LOCATE("photos", "depth/row/a_Depth.png", CAMERA), 1, "one photo, not of 2");
}

static void unusable_depth_is_refused(void **state) {
    (void)state;
    put_spots("a.png", 2);
    put_spots("other/a.png", 2);
    put_photo("turned.jpg", 3);
    put_depth("depth/a.png", WIDTH, PNG_FORMAT_LINEAR_Y);
    put_depth("narrow.png", WIDTH / 2, PNG_FORMAT_LINEAR_Y);
    put_depth("grey.png", WIDTH, PNG_FORMAT_GRAY);
    put_depth("colours.png", WIDTH, PNG_FORMAT_RGB);
    expect_failure(LOCATE("a.png", "narrow.png", CAMERA), 1, "is 64 x 88");
    expect_failure(LOCATE("a.png", "grey.png", CAMERA), 1, "has 8 bits");
    expect_failure(LOCATE("a.png", "colours.png", CAMERA), 1, "has colours");
    expect_failure(LOCATE("a.png", "turned.jpg", CAMERA), 1, "is not a PNG");
    expect_failure(LOCATE("turned.jpg", "depth/a.png", CAMERA), 1, "EXIF orientation 3");
    expect_failure(LOCATE("a.png", "depth", "other/a.png", CAMERA), 1, "could be the depth of");
    expect_failure(LOCATE("walk.mp4", "depth", CAMERA), 1, "still photos");
    expect_failure(LOCATE("a.png", "depth"), 2, "needs --intrinsics");
    expect_failure(LOCATE("a.png", "depth", "--intrinsics", "100,110,63,5,43,5"), 2, "four numbers");
    expect_failure(LOCATE("a.png", "depth", "--intrinsics", "1.88,1.88,63.5,43.5"), 2, "in pixels");
    expect_failure(LOCATE("a.png", "depth", "--intrinsics", "615,615,320,240"), 1, "those of this size");
    expect_failure(LOCATE("a.png", "depth", "--intrinsics", "100,110,48,43.5"), 1, "those of this size"); // 640 for 848
    expect_failure(LOCATE("a.png", "depth", "--intrinsics", "1000,110,63.5,43.5"), 2, "no pinhole camera");
    put_text("shares.json", "{\"width\": 128, \"height\": 88, \"fx\": 1.1, \"fy\": 1.5, \"cx\": 0.5, \"cy\": 0.5}");
    expect_failure(LOCATE("a.png", "depth", "--intrinsics", "shares.json"), 1, "in pixels");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(saved_labels_read_back),
        WORKSPACE_TEST(each_frame_of_a_video_is_saved),
        WORKSPACE_TEST(saving_risks_no_label_and_no_input),
        WORKSPACE_TEST(tiles_find_every_spot_of_a_crowd_once),
        WORKSPACE_TEST(depth_adds_positions),
        WORKSPACE_TEST(unusable_depth_is_refused),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
