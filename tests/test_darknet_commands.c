// The commands on darknet's files.
#include "base/files.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/model_file.h"
#include "tests/support/darknet.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"
#include "tests/support/spots.h"
#include "tests/support/toy.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

static Error error;

static Outcome expect(Outcome outcome, int status, const char *message) {
    if (message)
        assert_contains(outcome.err, message);
    assert_int_equal(outcome.status, status);
    return outcome;
}

// One cell, whose logits are the biases: the centre is at sigmoids of 3/4 and 1/2, and the anchor is halved across.
static void a_box_is_decoded_on_the_stretched_photo(void **state) {
    (void)state;
    scratch_text("cell/net.cfg",
                 "[net]\nwidth=8\nheight=8\n[maxpool]\nsize=8\nstride=8\n[convolutional]\nfilters=6\n"
                 "activation=linear\n[yolo]\nanchors=9,9, 4,2\nnum=2\nmask=1\nclasses=1\nscale_x_y=1.5\n");
    float file[4 + 6 + 6 * 3] = {[4] = logf(3), 0, logf(0.5f), 0, 20, 0};
    put_bytes(scratch_path("cell/net.weights"), file, sizeof file);
    spots_write(scratch_path("photo.png"), 160, 40, NULL, 0);
    Outcome outcome =
        expect(RUN_ESPALIER("detect", scratch_path("cell/net.weights"), scratch_path("photo.png"), "--json",
                            "--precision", "f32", "--names", scratch_text("list.txt", "pear\n")),
               0, NULL);
    json_t *result = json_loads(outcome.out, 0, NULL);
    const char *name;
    double score, box[4];
    assert_int_equal(json_unpack(result, "{s[{ss sF s[FFFF]}!]}", "detections", "class", &name, "score", &score, "xyxy",
                                 &box[0], &box[1], &box[2], &box[3]),
                     0);
    assert_string_equal(name, "pear");
    assert_float_equal(score, 0.5, 1e-4);
    for (int i = 0; i < 4; i++)
        assert_float_equal(box[i], ((double[]){120, 15, 160, 25})[i], 0.02);
    json_decref(result);
    expect(RUN_ESPALIER("info", scratch_path("cell/net.weights")), 0, "only numbered");
}

static void weights_are_tuned_on_other_classes_pruned_and_written_back(void **state) {
    (void)state;
    Model *model = darknet_model("tiny");
    const char *weights = scratch_text("zoo/tiny.weights", ""), *best = scratch_path("run/best.safetensors");
    require(darknet_write(model, weights, &error), &error);
    expect(RUN_ESPALIER("train", "tests/darknet/tiny.cfg", toy_data(), "--weights", weights, "--epochs", "1", "--size",
                        "48", "--threads", "2", "--out", scratch_path("run")),
           0, "Loaded");
    expect(RUN_ESPALIER("prune", best, "--flops", "0.6", "--out", scratch_path("zoo/tiny.safetensors"), "--overwrite"),
           1, "is the cfg of");
    expect(RUN_ESPALIER("prune", best, "--flops", "0.6", "--out", weights), 1, "exists");
    expect(RUN_ESPALIER("export", best, "--out", scratch_path("out/tuned.weights")), 0, NULL);
    Model *trained = model_read(best, &error);
    require(trained, &error);
    Model *written = model_read(scratch_path("out/tuned.weights"), &error);
    require(written, &error);
    assert_true(written->stretch_width == 48 && written->stretch_height == 32);
    assert_string_equal(written->class_names[1], trained->class_names[1]);
    assert_string_not_equal(written->class_names[1], "1");
    size_t head = trained->graph.parameters[graph_find_parameter(&trained->graph, "conv_19.conv.weight")].offset;
    assert_memory_equal(written->values + head, trained->values + head,
                        (trained->graph.value_count - head) * sizeof(float));
    model_free(trained);
    model_free(written);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_is_decoded_on_the_stretched_photo),
        cmocka_unit_test(weights_are_tuned_on_other_classes_pruned_and_written_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
