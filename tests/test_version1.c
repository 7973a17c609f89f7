// Every release must pass this on the files as they are. See tests/version1/README.md.
#include "base/files.h"
#include "base/memory.h"
#include "nn/formats/model_file.h"
#include "tests/support/results.h"
#include "train/checkpoint.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <zlib.h>

#include <cmocka.h>

#define FOLDER "tests/version1/"

static Error error;

static unsigned checksum_by_name(const Model *model, const float *values) {
    unsigned sum = 0;
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        uLong named = crc32_z(0, (const Bytef *)parameter->name, strlen(parameter->name));
        sum += (unsigned)crc32_z(named, (const Bytef *)(values + parameter->offset),
                                 shape_count(parameter->shape) * sizeof(float));
    }
    return sum;
}

static void assert_whole(const char *path, unsigned checksum, int int8_count) {
    Model *model = model_read(path, &error);
    if (!model)
        fail_msg("%s", error.message);
    assert_int_equal(checksum_by_name(model, model->values), checksum);
    assert_int_equal(model_int8_count(model), int8_count);
    assert_int_equal(model->size, 32);
    assert_string_equal(model->class_names[1], "green");
    assert_contains(model->split, "8.png");
    model_free(model);
}

static void the_models_open_whole(void **state) {
    (void)state;
    assert_whole(FOLDER "model.safetensors", 0xcc3a6376, 0);
    assert_whole(FOLDER "pruned-int8.safetensors", 0x1e8b34a3, 11);
}

// `expected` is the best detection's score and corners. The corners may be off by 20 times the tolerance, in pixels.
static void assert_detects(const char *model, const char *precision, const double *expected, double tolerance) {
    const char *image = FOLDER "data/0.png";
    json_t *result = result_of(RUN_ESPALIER("detect", model, image, "--json", "--device=cpu", precision));
    const char *name;
    double found[5];
    assert_int_equal(json_unpack(result, "{s[{ss sF s[FFFF]}]}", "detections", "class", &name, "score", &found[0],
                                 "xyxy", &found[1], &found[2], &found[3], &found[4]),
                     0);
    assert_string_equal(name, "red");
    for (int i = 0; i < COUNT_OF(found); i++)
        assert_float_equal(found[i], expected[i], i ? 20 * tolerance : tolerance);
    json_decref(result);
}

static void the_models_detect_as_recorded(void **state) {
    (void)state;
    static const double whole[] = {0.9656, 13.206, 0, 32, 17.163}, pruned[] = {0.8567, 14.755, 0, 32, 17.683};
    assert_detects(FOLDER "model.safetensors", "--precision=f32", whole, 0.002);
    assert_detects(FOLDER "pruned-int8.safetensors", "--precision=f32", pruned, 0.002);
    assert_detects(FOLDER "pruned-int8.safetensors", "--precision=auto", pruned, 0.04); // int8, where the CPU has it
}

static void copy_file(const char *from, const char *to) {
    size_t size;
    void *bytes = file_read(from, 1 << 20, &size, &error);
    assert_non_null(bytes);
    put_bytes(to, bytes, size);
    free(bytes);
}

static Checkpoint open_checkpoint(const char *path) {
    Checkpoint checkpoint;
    if (!checkpoint_open(&checkpoint, path, 2083027518, &error))
        fail_msg("%s", error.message);
    return checkpoint;
}

static void the_run_resumes(void **state) {
    (void)state;
    const char *last = scratch_path("run/last.safetensors");
    copy_file(FOLDER "run/last.safetensors", last);
    copy_file(FOLDER "run/recipe.cfg", scratch_path("run/recipe.cfg"));
    Checkpoint before = open_checkpoint(last);
    assert_int_equal(before.history.count, 4);
    assert_int_equal(before.batches, 1);
    static const unsigned buffers[] = {0xa08b061, 0xe1c3768, 0x6c4daf53};
    for (int i = 0; i < COUNT_OF(buffers); i++)
        assert_int_equal(checksum_by_name(before.model, before.extras.buffers[i]), buffers[i]);
    Outcome outcome = RUN_ESPALIER("train", FOLDER "network.cfg", FOLDER "data", "--out", scratch_path("run"),
                                   "--resume", "--device=cpu", "--precision=f32", "--threads=1");
    assert_contains(outcome.err, "resuming after epoch 4");
    assert_int_equal(outcome.status, 0);
    Checkpoint after = open_checkpoint(last);
    assert_int_equal(after.history.count, 12);
    assert_memory_equal(after.history.epochs, before.history.epochs, before.history.count * sizeof(Epoch));
    // It was 0.0541 at the checkpoint, and an unbroken run ends here.
    assert_float_equal(after.history.epochs[11].measures[MEASURE_VALIDATION_BOX_LOSS], 0.0389, 0.002);
    checkpoint_close(&before);
    checkpoint_close(&after);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_models_open_whole),
        cmocka_unit_test(the_models_detect_as_recorded),
        cmocka_unit_test(the_run_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
