#include "nn/formats/model_file.h"
#include "tests/support/results.h"
#include "tests/support/small_model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void yolov5s_has_its_published_size(void **state) {
    (void)state;
    json_t *info = result_of(RUN_ESPALIER("info", "cfg/yolov5s.cfg", "--json")), *layer;
    assert_int_equal(figure(info, NULL, "parameters"), 7235389);
    assert_int_equal(figure(info, NULL, "channels"), 9504);
    assert_float_equal(figure(info, NULL, "gflops"), 16.4, 0.1);
    double parameters = 0, gflops = 0;
    size_t index;
    json_array_foreach(json_object_get(info, "layers"), index, layer) {
        parameters += figure(layer, NULL, "parameters");
        gflops += figure(layer, NULL, "gflops");
    }
    assert_int_equal(index, 24 + 3);
    assert_int_equal(parameters, 7235389);
    assert_float_equal(gflops, figure(info, NULL, "gflops"), 1e-4);

    json_t *half = result_of(RUN_ESPALIER("info", "cfg/yolov5s.cfg", "--size", "320", "--json"));
    assert_float_equal(4 * figure(half, NULL, "gflops"), figure(info, NULL, "gflops"), 1e-4);
    // Each class has a weight for each of the heads' 128 + 256 + 512 inputs, and three biases, for three anchors.
    json_t *two = result_of(RUN_ESPALIER("info", "cfg/yolov5s.cfg", "--classes", "2", "--json"));
    assert_int_equal(figure(two, NULL, "parameters"), 7235389 - 78 * 3 * (128 + 256 + 512 + 3));
    json_decref(two);
    json_decref(half);
    json_decref(info);
}

static void a_model_file_is_listed_as_it_was_saved(void **state) {
    (void)state;
    const char *path = scratch_path("small.safetensors");
    Model *model = model_of_text(small_cfg, 2, 0);
    model->size = 64;
    model->graph.heads.anchors[3] = 21.5F;
    Error error;
    assert_true(model_write(model, path, &error));
    model_free(model);
    Outcome outcome = RUN_ESPALIER("info", path);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, "down4       conv        16 x   16 x   16        1184");
    assert_contains(outcome.out, "detect.m.1  yolo        16 x   16 x    7          63");
    assert_contains(outcome.out, "stride 4: 10x21.5");

    outcome = RUN_ESPALIER("info", path, "--classes", "3");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "has 2 classes, not 3");
    outcome = RUN_ESPALIER("info", path, "--size", "66");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "use 64 or 68");
}

static void a_cfg_runs_at_another_width(void **state) {
    (void)state;
    Outcome outcome = RUN_ESPALIER("info", "cfg/orchard.cfg", "--width", "0.25");
    assert_contains(outcome.out, "parameters  1880349 "); // YOLOv5n's, and 2 x 256 x 16
    outcome = RUN_ESPALIER("info", "best.safetensors", "--width", "0.25");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "--width is for a cfg");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yolov5s_has_its_published_size),
        cmocka_unit_test(a_model_file_is_listed_as_it_was_saved),
        cmocka_unit_test(a_cfg_runs_at_another_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
