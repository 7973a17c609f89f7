#include "base/files.h"
#include "base/memory.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"
#include "tests/support/toy.h"
#include "train/teacher.h"

#include <math.h>
#include <string.h>

enum { SIDE = 32 };

static const char *const outputs[] = {TRAINER_FILES(""), NULL};
static Error error;

// Trained by the tests' first use, with clustered anchors and a split of its own.
static const char *teacher_file(void) {
    const char *path = scratch_path("teacher/" BEST_FILE);
    if (!file_exists(path))
        assert_int_equal(RUN_ESPALIER("train", toy_cfg(), toy_data(), "--epochs", "1", "--seed", "4", "--anchors",
                                      "kmeans", "--out", scratch_path("teacher"))
                             .status,
                         0);
    return path;
}

// The mean objectness of the finest level, after some steps without labels.
static double objectness_after_steps(const Model *student, const Model *teacher) {
    Device *device = cpu_open(1, NULL, &error);
    EngineOptions options = {.purpose = PURPOSE_TRAIN,
                             .batch = 2,
                             .height = SIDE,
                             .width = SIDE,
                             .keep_heads = true,
                             .loss = {1, 1, 1, {1, 1}, 4},
                             .teacher = teacher,
                             .distill = {1, 3, 1}};
    Engine *engine = engine_create(device, student, &options, &error);
    uint8_t pixels[2 * SIDE * SIDE * 3];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(i * i / 7);
    StepSettings step = {.restart = true, .apply = true, .rates = {0.02f, 0.02f, 0.3f}, .clip = 100};
    require(engine && engine_write_pixels(engine, pixels, &error) && engine_set_step(engine, &step, &error), &error);
    for (int i = 0; i < 100; i++)
        require(engine_run(engine, &error), &error);
    Shape shape = engine_head_shape(engine, 0);
    float *head = NEW(float, shape_count(shape));
    require(engine_read_head(engine, 0, head, &error), &error);
    double sum = 0;
    for (size_t row = 0; row < shape_rows(shape); row++)
        sum += 1 / (1 + expf(-head[row * shape.channels + 4]));
    free(head);
    engine_free(engine);
    device->close(device);
    return sum / (double)shape_rows(shape);
}

// A teacher whose values are all zero says 0.5 everywhere and the labels say 0, with weights of 3 and 1.
static void the_student_settles_between_the_labels_and_the_teacher(void **state) {
    (void)state;
    Model *student = model_of_text(small_cfg, 2, 1), *teacher = model_copy(student);
    memset(teacher->values, 0, teacher->graph.value_count * sizeof *teacher->values);
    assert_float_equal(objectness_after_steps(student, teacher), 0.375, 0.01);
    assert_float_equal(objectness_after_steps(student, NULL), 0, 0.03);
    model_free(student);
    model_free(teacher);
}

static void the_teacher_counts_in_the_memory_plan(void **state) {
    (void)state;
    Model *model = model_of_text(small_cfg, 2, 1);
    Device *device = cpu_open(1, NULL, &error);
    EngineOptions options = {.purpose = PURPOSE_HEADS, .batch = 2, .height = SIDE, .width = SIDE};
    size_t inference, alone, taught;
    require(engine_measure(device, model, &options, &inference, &error), &error);
    options.purpose = PURPOSE_TRAIN;
    require(engine_measure(device, model, &options, &alone, &error), &error);
    options.teacher = model;
    require(engine_measure(device, model, &options, &taught, &error), &error);
    assert_true(taught > alone + inference * 9 / 10);
    device->close(device);
    model_free(model);
}

static bool train_toy(const RunRequest *request, int steps) {
    Run run;
    Trained trained;
    toy_open(&run, request, steps);
    bool ok = train(&run.workshop, run.model, &run.recipe, "train", run.folder, &trained, &error);
    toy_close(&run);
    trained_free(&trained);
    return ok;
}

static void resuming_needs_the_same_teacher_and_gives_the_same_bytes(void **state) {
    (void)state;
    RunRequest request = toy_request("whole", outputs);
    request.teacher = teacher_file();
    request.recipe.anchors = ANCHORS_AUTO;
    assert_true(train_toy(&request, -1));
    assert_true(same_bytes("whole", "teacher", SPLIT_FILE));
    request.folder = scratch_path("broken");
    assert_false(train_toy(&request, 10));
    request.resume = true;
    const char *others[] = {NULL, scratch_path("whole/" BEST_FILE)};
    for (int i = 0; i < COUNT_OF(others); i++) {
        request.teacher = others[i];
        assert_false(train_toy(&request, -1));
        assert_contains(error.message, "--teacher");
    }
    request.teacher = teacher_file();
    assert_true(train_toy(&request, -1));
    assert_true(same_bytes("whole", "broken", LAST_FILE));
}

static void expect_refusal(const Model *teacher, const Model *student, const char *message) {
    assert_false(teacher_check(teacher, student, &error));
    assert_contains(error.message, message);
}

static void a_teacher_with_other_heads_is_refused(void **state) {
    (void)state;
    Model *student = model_of_text(small_cfg, 2, 1), *teacher = model_of_text(small_cfg, 3, 2);
    expect_refusal(teacher, student, "has 3 classes and the student 2");
    model_free(teacher);
    teacher = model_of_text(small_cfg, 2, 2);
    assert_true(teacher_check(teacher, student, &error));
    teacher->graph.heads.anchors[3] += 1;
    expect_refusal(teacher, student, "an anchor of");
    teacher->graph.heads.strides[1] = 64;
    expect_refusal(teacher, student, "at stride 64");
    teacher->graph.heads.level_count = 1;
    expect_refusal(teacher, student, "1 levels");
    teacher->class_names[1][0] = 'x';
    expect_refusal(teacher, student, "class 1 is 'x' in the teacher and '1'");
    model_free(student);
    model_free(teacher);
}

#define FINETUNE(folder, ...)                                                                                          \
    RUN_ESPALIER("finetune", teacher_file(), toy_data(), "--epochs", "1", "--out", scratch_path(folder), __VA_ARGS__)

static void the_command_distils_or_writes_nothing(void **state) {
    (void)state;
    assert_int_equal(FINETUNE("alone", "--json").status, 0);
    assert_int_equal(FINETUNE("taught", "--teacher", teacher_file()).status, 0);
    assert_false(same_bytes("alone", "taught", BEST_FILE));
    const char *deaf = scratch_text("deaf.cfg", "[distill]\nbox=0\nobject=0\nclass=0\n");
    assert_int_equal(FINETUNE("deaf", "--teacher", teacher_file(), "--recipe", deaf).status, 0);
    assert_true(same_bytes("alone", "deaf", BEST_FILE));

    assert_contains(FINETUNE("none", "--teacher", "absent.pt").err, "absent.pt");
    assert_contains(FINETUNE("none", "--teacher", teacher_file(), "--anchors", "kmeans", "--size", "128").err,
                    "an anchor of");
    assert_false(folder_exists(scratch_path("none")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_student_settles_between_the_labels_and_the_teacher),
        cmocka_unit_test(the_teacher_counts_in_the_memory_plan),
        cmocka_unit_test(resuming_needs_the_same_teacher_and_gives_the_same_bytes),
        cmocka_unit_test(a_teacher_with_other_heads_is_refused),
        cmocka_unit_test(the_command_distils_or_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
