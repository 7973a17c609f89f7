// The library's answers and refusals. This program also links the core itself, whose names must not clash.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "nn/backend/backend.h"
#include "nn/formats/model_file.h"
#include "nn/math/detect.h"
#include "tests/support/library_frames.h"
#include "tests/support/results.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define assert_refused(call, status, cause)                                                                            \
    do {                                                                                                               \
        assert_int_equal(call, ESPALIER_ERROR_##status);                                                               \
        assert_contains(espalier_error(), cause);                                                                      \
    } while (0)

// At half the size, 128x88 is padded by 2 pixels above, so these fill one cell each.
enum { WIDTH = 128, HEIGHT = 88 };
static const Detection spots[] = {{{32, 12, 48, 28}, 1, SPOT_RED}, {{96, 60, 112, 76}, 1, SPOT_BLUE}};

static espalier_detector *detector;
static espalier_image frame;
static const espalier_detections *found;
static Error error;

static int open_spots(void **state) {
    (void)state;
    espalier_options options = cpu_options(2, 0.25F);
    frame = spots_frame(WIDTH, HEIGHT, spots, 2);
    return espalier_open(spots_file(false), &options, &detector);
}

static int close_spots(void **state) {
    (void)state;
    espalier_close(detector);
    free((void *)frame.pixels);
    return 0;
}

static void reopen(const char *path, espalier_options options) {
    espalier_close(detector);
    assert_ok(espalier_open(path, &options, &detector));
}

static void replace_frame(espalier_image image) {
    free((void *)frame.pixels);
    frame = image;
}

static void assert_finds_the_spots(void) {
    assert_ok(espalier_detect(detector, &frame, &found));
    assert_true(found->count == 2 && found->width == WIDTH && found->height == HEIGHT);
    for (int i = 0; i < 2; i++) {
        assert_memory_equal(&found->items[i], &spots[i].box, sizeof(Box));
        assert_int_equal(found->items[i].class_index, spots[i].class_index);
    }
    assert_float_equal(found->items[0].score, 1 / (1 + exp(-3)) / (1 + exp(-4)), 5e-3);
}

static void boxes_come_in_the_frames_pixels(void **state) {
    (void)state;
    assert_finds_the_spots();
    assert_true(espalier_class_count(detector) == 2 && espalier_input_size(detector) == SPOTS_SIZE);
    assert_string_equal(espalier_class_name(detector, SPOT_BLUE), "blue");
    assert_null(espalier_class_name(detector, 2));
    assert_contains(espalier_device_name(detector), "2 threads");
    frame.order = ESPALIER_RGB;
    assert_ok(espalier_detect(detector, &frame, &found));
    assert_true(found->items[0].class_index == SPOT_RED && found->items[0].left == spots[1].box.left);
}

static void a_quantised_model_runs_in_int8_unless_told_otherwise(void **state) {
    (void)state;
    espalier_options options = cpu_options(1, 0.25F);
    Device *cpu = cpu_open(1, NULL, &error);
    reopen(spots_file(true), options);
    assert_string_equal(espalier_precision_name(detector), cpu->takes_integers ? "int8" : "f32");
    cpu->close(cpu);
    assert_finds_the_spots();
    options.precision = ESPALIER_PRECISION_F32;
    reopen(spots_file(true), options);
    assert_string_equal(espalier_precision_name(detector), "f32");
}

// As a PNG, and as a PPM with a comment.
static void write_frame(const char *png, const char *ppm) {
    Image image;
    assert_true(image_create(&image, frame.width, frame.height, &error));
    size_t row = (size_t)frame.width * 3;
    for (size_t i = 0; i < row * frame.height; i++)
        image.pixels[i] = ((const uint8_t *)frame.pixels)[i / row * frame.stride + i % row / 3 * 3 + 2 - i % 3];
    assert_true(image_write(png, &image, &error));
    FILE *file = fopen(ppm, "wb");
    fprintf(file, "P6\n# made by a test\n%d %d\n255\n", frame.width, frame.height);
    assert_int_equal(fwrite(image.pixels, row, frame.height, file), frame.height);
    fclose(file);
    free(image.pixels);
}

// Scores that differ by a rounding may change places, so each detection is looked for among all.
static bool is_among(const espalier_detection *item, json_t *printed) {
    for (size_t i = 0; i < json_array_size(printed); i++) {
        const char *name;
        double score, box[4];
        assert_int_equal(json_unpack(json_array_get(printed, i), "{ss sF s[FFFF]}", "class", &name, "score", &score,
                                     "xyxy", box, box + 1, box + 2, box + 3),
                         0);
        double distance = fmax(fmax(fabs(box[0] - item->left), fabs(box[1] - item->top)),
                               fmax(fabs(box[2] - item->right), fabs(box[3] - item->bottom)));
        if (distance < 0.011 && fabs(score - item->score) < 1e-4 &&
            strcmp(name, espalier_class_name(detector, item->class_index)) == 0)
            return true;
    }
    return false;
}

static void detections_equal_those_of_the_command(void **state) {
    (void)state;
    const char *model = narrow_file("cfg/yolov5s.cfg"), *png = scratch_path("noise.png");
    espalier_options options = cpu_options(2, 0);
    options.iou = 1;
    reopen(model, options);
    replace_frame(noise_frame(333, 150, 1));
    write_frame(png, scratch_path("noise.ppm"));
    assert_ok(espalier_detect(detector, &frame, &found));
    json_t *line = result_of(RUN_ESPALIER("detect", model, png, "--json", "--conf=0", "--iou=1", "--device=cpu"));
    json_t *printed = json_object_get(line, "detections");
    assert_true(found->count > 100);
    assert_int_equal(json_array_size(printed), found->count);
    for (int i = 0; i < found->count; i++)
        assert_true(is_among(&found->items[i], printed));
    json_decref(line);
}

static void a_fruit_is_located_by_its_depth(void **state) {
    (void)state;
    static uint16_t values[HEIGHT][WIDTH + 3];
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            values[y][x] = x < WIDTH / 2 ? 1500 : 0;
    espalier_depth depth = {values[0], WIDTH, HEIGHT, sizeof *values, 0.001F};
    espalier_intrinsics camera = {200, 250, 59.5F, 44.5F};
    espalier_pick pick;
    assert_ok(espalier_detect(detector, &frame, &found));
    assert_ok(espalier_locate(found, 0, &depth, &camera, &pick));
    assert_int_equal(pick.status, ESPALIER_PICK_OK);
    assert_float_equal(pick.z, 1.5, 0.02);
    assert_float_equal(pick.x / pick.z, -0.1, 1e-4);
    assert_float_equal(pick.y / pick.z, -0.1, 1e-4);
    assert_ok(espalier_locate(found, 1, &depth, &camera, &pick));
    assert_true(pick.status == ESPALIER_PICK_NO_DEPTH && isnan(pick.z));
    assert_refused(espalier_locate(found, 2, &depth, &camera, &pick), ARGUMENT, "no detection 2");
    assert_refused(espalier_locate(found, 0, &depth, &(espalier_intrinsics){0}, &pick), ARGUMENT, "fx");
    assert_refused(espalier_locate(found, 0, NULL, &camera, &pick), ARGUMENT, "NULL");
    depth.width--;
    assert_refused(espalier_locate(found, 0, &depth, &camera, &pick), ARGUMENT, "align");
}

// The spots model with thin boxes, of which a red one is (2 sigmoid(10 brightness - 9))^2 * 64 pixels tall.
static const char *trunks_file(void) {
    enum { FILTERS = 8, HEIGHT_FIELD = 3 };
    Model *model = spots_model();
    float *weights = values_named(model, "detect.m.0.weight") + HEIGHT_FIELD * FILTERS;
    weights[SPOT_RED] = 10;
    weights[SPOT_BLUE] = 12;
    values_named(model, "detect.m.0.bias")[HEIGHT_FIELD] = -9;
    model->graph.heads.anchors[0] = 2;
    model->graph.heads.anchors[1] = 64;
    model->size = 320;
    const char *path = scratch_path("trunks.safetensors");
    assert_true(model_write(model, path, &error));
    model_free(model);
    return path;
}

// Trunks that reach the horizon, on two lines that meet at (164, 116), and a faint blue person between them.
static const espalier_route *route_of(bool with_person, double time) {
    static const int steps[] = {32, 48, 64, 80, 112};
    Detection scene[2 * COUNT_OF(steps) + 1] = {{{160, 160, 168, 168}, 0.76F, SPOT_BLUE}};
    for (int i = 0; i < 2 * COUNT_OF(steps); i++) {
        float step = steps[i % COUNT_OF(steps)], left = 160 + (i < COUNT_OF(steps) ? step : -step);
        float top = 112 + step / 2, share = sqrtf(step / 256);
        scene[i + 1] = (Detection){{left, top, left + 8, top + 8}, 0.902F + logf(share / (1 - share)) / 10, SPOT_RED};
    }
    const espalier_route *route;
    replace_frame(spots_frame(320, 240, scene + !with_person, COUNT_OF(scene) - !with_person));
    assert_ok(espalier_find_route(detector, &frame, time, &route));
    return route;
}

static void a_person_under_the_detectors_confidence_still_blocks_the_route(void **state) {
    (void)state;
    reopen(trunks_file(), cpu_options(2, 0.25F));
    const espalier_route *route;
    assert_refused(espalier_find_route(detector, &frame, NAN, &route), ARGUMENT, "trunk");
    assert_int_equal(route->status, ESPALIER_ROUTE_NONE);
    assert_ok(espalier_detect(detector, &frame, &found));

    espalier_route_options options;
    espalier_default_route_options(&options, sizeof options);
    options.trunks = "red";
    options.obstacles = "blue";
    options.intrinsics = (espalier_intrinsics){200, 200, 163.5F, 115.5F};
    options.camera_height = 1;
    assert_ok(espalier_start_route(detector, &options));
    route = route_of(false, 0);
    assert_int_equal(route->status, ESPALIER_ROUTE_OK);
    assert_true(fabsf(route->end_x - 164) < 0.5F && fabsf(route->end_y - 116) < 2);
    assert_true(fabsf(route->heading) < 0.1F && fabsf(route->offset) < 0.01F && fabsf(route->width - 2) < 0.1F);
    assert_true(route->left_slope < 0 && route->right_slope > 0);

    route = route_of(true, 0.1);
    assert_true(route->status == ESPALIER_ROUTE_BLOCKED && route->blockers == 1 && route->detections->count == 11);
    assert_ok(espalier_detect(detector, &frame, &found));
    assert_int_equal(found->count, 10);
    assert_int_equal(route_of(false, 0.2)->status, ESPALIER_ROUTE_BLOCKED);
    assert_int_equal(route_of(false, 2)->status, ESPALIER_ROUTE_OK);

    assert_refused(espalier_find_route(detector, NULL, 3, &route), ARGUMENT, "NULL");
    assert_true(route->status == ESPALIER_ROUTE_NONE && isnan(route->end_x) && !route->detections->count);
    options.intrinsics = (espalier_intrinsics){400, 400, 319.5F, 239.5F};
    assert_ok(espalier_start_route(detector, &options));
    assert_refused(espalier_find_route(detector, &frame, 3, &route), ARGUMENT, "is 320 x 240");
    options.obstacles = "bleu";
    assert_refused(espalier_start_route(detector, &options), ARGUMENT, "bleu");
    assert_refused(espalier_find_route(detector, &frame, 4, &route), ARGUMENT, "last call failed");
}

static void keep_line(const char *line, void *context) {
    snprintf(context, 100, "%s", line);
}

static void heat_lies_on_the_chosen_detection(void **state) {
    (void)state;
    static float heat[HEIGHT][WIDTH];
    char warning[100] = "";
    espalier_options loading = cpu_options(2, 0.25F);
    loading.log = keep_line;
    loading.log_context = warning;
    reopen(spots_file(false), loading);
    assert_ok(espalier_gradcam(detector, &frame, NULL, heat[0], WIDTH * HEIGHT));
    assert_true(heat[20][40] > 0.9F && heat[20][40] <= 1 && heat[68][104] > 0.5F && heat[68][40] == 0);

    espalier_gradcam_options options;
    espalier_default_gradcam_options(&options, sizeof options);
    assert_ok(espalier_detect(detector, &frame, &found));
    options.detections = found->items;
    options.detection_count = 1;
    options.layer = "colours";
    options.method = ESPALIER_METHOD_LAYERCAM; // Grad-CAM weighs whole channels, and so warms both spots
    assert_ok(espalier_gradcam(detector, &frame, &options, heat[0], WIDTH * HEIGHT));
    assert_true(heat[20][40] > 0.9F && heat[68][104] == 0 && !*warning);
    assert_float_equal(heat[19][39], heat[20][40], 1e-6); // the box's centre is between them

    options.detections = &(espalier_detection){0, 0, 9, 9, 1, SPOT_RED};
    assert_ok(espalier_gradcam(detector, &frame, &options, heat[0], WIDTH * HEIGHT));
    assert_true(heat[20][40] == 0);
    assert_contains(warning, "no heat");
    assert_refused(espalier_gradcam(detector, &frame, NULL, heat[0], WIDTH), ARGUMENT, "needs 11264");
    options.layer = "colors";
    assert_refused(espalier_gradcam(detector, &frame, &options, heat[0], WIDTH * HEIGHT), ARGUMENT, "colours");
}

static void bad_images_are_refused(void **state) {
    (void)state;
    const struct {
        espalier_image image;
        const char *cause;
    } cases[] = {{{NULL, 8, 8, 0, ESPALIER_RGB}, "NULL"},
                 {{frame.pixels, 8, 8, 0, 0}, "order is 0"},
                 {{frame.pixels, 8, -8, 0, ESPALIER_RGB}, "no pixels"},
                 {{frame.pixels, 70000, 8, 0, ESPALIER_RGB}, "limit"},
                 {{frame.pixels, 8, 8, 24, ESPALIER_BGRA}, "stride is 24"},
                 {{frame.pixels, 8, 8, -24, ESPALIER_RGB}, "stride is -24"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_finds_the_spots();
        assert_refused(espalier_detect(detector, &cases[i].image, &found), ARGUMENT, cases[i].cause);
        assert_int_equal(found->count, 0);
    }
    assert_refused(espalier_detect(NULL, &frame, &found), ARGUMENT, "detector is NULL");
    assert_refused(espalier_detect(detector, &frame, NULL), ARGUMENT, "NULL");
}

#define assert_option_refused(member, value, status, cause)                                                            \
    do {                                                                                                               \
        espalier_options options = cpu_options(1, 0.25F);                                                              \
        options.member = (value);                                                                                      \
        assert_refused(espalier_open(path, &options, &other), status, cause);                                          \
    } while (0)

static void bad_models_and_options_are_refused(void **state) {
    (void)state;
    const char *path = spots_file(false);
    espalier_detector *other = detector;
    assert_refused(espalier_open(scratch_path("absent.pt"), NULL, &other), MODEL, "absent.pt: No such file");
    assert_null(other);
    assert_refused(espalier_open(NULL, NULL, &other), ARGUMENT, "path is NULL");
    assert_option_refused(struct_size, 0, ARGUMENT, "espalier_default_");
    assert_option_refused(size, 60, ARGUMENT, "64");
    assert_option_refused(threads, -1, ARGUMENT, "threads is -1");
    assert_option_refused(confidence, NAN, ARGUMENT, "confidence is nan");
    assert_option_refused(device, 9, ARGUMENT, "device is 9");
    assert_option_refused(precision, ESPALIER_PRECISION_INT8, ARGUMENT, "not calibrated");
    assert_option_refused(precision, ESPALIER_PRECISION_F16, DEVICE, "does not compute in f16");
}

static void options_of_an_older_or_a_newer_header_are_understood(void **state) {
    (void)state;
    struct {
        espalier_options options;
        int later;
    } newer = {.later = 1};
    espalier_detector *other;
    espalier_default_options(&newer.options, sizeof newer);
    assert_ok(espalier_open(spots_file(false), &newer.options, &other));
    espalier_close(other);
    newer.later = 1;
    assert_refused(espalier_open(spots_file(false), &newer.options, &other), ARGUMENT, "update the library");

    espalier_options older = {.confidence = 1};
    espalier_default_options(&older, offsetof(espalier_options, confidence));
    assert_true(older.confidence == 1);
    reopen(spots_file(false), older);
    assert_finds_the_spots();
}

static const char *built(const char *name) {
    static char path[4096];
    char *folder = path_folder(program_path());
    snprintf(path, sizeof path, "%s/%s", folder, name);
    free(folder);
    return path;
}

static void the_c_example_prints_the_boxes(void **state) {
    (void)state;
    const char *model = spots_file(false), *ppm = scratch_path("spots.ppm");
    write_frame(scratch_path("spots.png"), ppm);
    Outcome outcome = RUN_COMMAND(built("examples/detect"), model, ppm);
    assert_string_equal(outcome.err, "");
    assert_string_equal(outcome.out, "red 0.935 32.0 12.0 48.0 28.0\nblue 0.865 96.0 60.0 112.0 76.0\n");
    outcome = RUN_COMMAND(built("examples/detect"), ppm, ppm);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "spots.ppm: is n");
}

static void only_our_names_show_and_no_picture_library_is_linked(void **state) {
    (void)state;
    char *names = text_copy(RUN_COMMAND("nm", "-gP", "--defined-only", built("libespalier.a")).out), *rest = names;
    assert_contains(names, "espalier_detect T");
    for (char *line = text_next_line(&rest); line; line = text_next_line(&rest))
        if (!text_ends_with(line, ":") && !text_starts_with(line, "espalier_"))
            fail_msg("the library shows %s", line);
    free(names);
    const char *linked = RUN_COMMAND("ldd", built("libespalier.so")).out;
    const char *unwanted[] = {"libpng",   "libjpeg", "libtiff", "libwebp", "libexif", "libcairo",
                              "libpango", "libglib", "libxml",  "libyaml", "libav",   "libdnnl"};
    assert_contains(linked, "libjansson");
    for (int i = 0; i < COUNT_OF(unwanted); i++)
        assert_null(strstr(linked, unwanted[i]));
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, open_spots, close_spots)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(boxes_come_in_the_frames_pixels),
                                       TEST(a_quantised_model_runs_in_int8_unless_told_otherwise),
                                       TEST(detections_equal_those_of_the_command),
                                       TEST(a_fruit_is_located_by_its_depth),
                                       TEST(a_person_under_the_detectors_confidence_still_blocks_the_route),
                                       TEST(heat_lies_on_the_chosen_detection),
                                       TEST(bad_images_are_refused),
                                       TEST(bad_models_and_options_are_refused),
                                       TEST(options_of_an_older_or_a_newer_header_are_understood),
                                       TEST(the_c_example_prints_the_boxes),
                                       cmocka_unit_test(only_our_names_show_and_no_picture_library_is_linked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
