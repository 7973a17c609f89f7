#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"
#include "tests/support/toy.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *const outputs[] = {TRAINER_FILES(""), NULL};
static Error error;

#define TRAIN(folder, ...)                                                                                             \
    RUN_ESPALIER("train", toy_cfg(), toy_data(), "--threads", "2", "--out", scratch_path(folder), __VA_ARGS__)

static void expect(Outcome outcome, int status, const char *message) {
    assert_contains(outcome.err, message);
    assert_int_equal(outcome.status, status);
}

static void the_command_repeats_itself_and_guards_its_folder(void **state) {
    (void)state;
    expect(TRAIN("one", "--epochs", "2"), 0, "train   2/2");
    expect(TRAIN("two", "--epochs", "2", "--seed", "1"), 0, "train   2/2");
    assert_false(same_bytes("one", "two", LAST_FILE));
    expect(TRAIN("two", "--epochs", "2"), 1, "--overwrite");
    expect(TRAIN("two", "--overwrite", "--size", "50"), 1, "50");
    assert_true(file_exists(scratch_path("two/" BEST_FILE)));
    expect(TRAIN("two", "--overwrite", "--recipe", scratch_path("one/" RECIPE_FILE)), 0, "train   2/2");
    assert_true(same_bytes("one", "two", LAST_FILE) && same_bytes("one", "two", BEST_FILE));
    assert_true(same_bytes("one", "two", SPLIT_FILE) && same_bytes("one", "two", BATCHES_FILE));

    expect(TRAIN("one", "--resume"), 0, "had finished");
    expect(TRAIN("one", "--resume", "--batch", "4"), 1, "another batch");
    expect(TRAIN("toy/run", "--epochs", "1"), 1, "data set");
    expect(TRAIN("none", "--freeze", "stme"), 1, "did you mean stem?");
    expect(TRAIN("none", "--weights", "absent.pt"), 1, "absent.pt");
    expect(TRAIN("none", "--sparsity", "some"), 2, "'auto'");
    assert_false(folder_exists(scratch_path("none")) || folder_exists(scratch_path("toy/run")));

    expect(RUN_ESPALIER("finetune", scratch_path("one/" BEST_FILE), toy_data(), "--overwrite", "--out",
                        scratch_path("one")),
           1, "both an input and an output");

    // Fine-tuning keeps the split, whatever its own seed.
    Outcome outcome = RUN_ESPALIER("finetune", scratch_path("one/" BEST_FILE), toy_data(), "--epochs", "1", "--seed",
                                   "5", "--json", "--out", scratch_path("tuned"));
    expect(outcome, 0, "finetune   1/1");
    json_t *result = json_loads(outcome.out, 0, NULL);
    assert_int_equal(json_integer_value(json_object_get(result, "best_epoch")), 1);
    json_decref(result);
    assert_true(same_bytes("one", "tuned", SPLIT_FILE));
}

static void a_model_remembers_the_datas_own_split(void **state) {
    (void)state;
    assert_int_equal(RUN_ESPALIER("split", toy_data(), "--ratio", "1:1", "--out", scratch_path("first")).status, 0);
    assert_int_equal(
        RUN_ESPALIER("split", toy_data(), "--ratio", "1:1", "--seed", "1", "--out", scratch_path("second")).status, 0);
    assert_int_equal(
        RUN_ESPALIER("train", toy_cfg(), scratch_path("first"), "--epochs", "1", "--out", scratch_path("own")).status,
        0);
    expect(RUN_ESPALIER("eval", scratch_path("own/" BEST_FILE), scratch_path("second")), 0, "so they are left out");
    static const char *const untouched[] = {"first", "first/val"};
    for (int i = 0; i < COUNT_OF(untouched); i++) {
        Outcome outcome = RUN_ESPALIER("eval", scratch_path("own/" BEST_FILE), scratch_path(untouched[i]));
        assert_true(outcome.status == 0 && !strstr(outcome.err, "left out") && !strstr(outcome.err, "too high"));
    }
}

// One field's bias and weights at the last level, whose head is the last layer and has one anchor.
static void assert_same_field(const Model *model, int field, const Model *source, int source_field, bool same) {
    for (int i = model->graph.parameter_count - 2; i < model->graph.parameter_count; i++) {
        const Parameter *ours = &model->graph.parameters[i];
        size_t length = shape_count(ours->shape) / (BOX_FIELDS + model->graph.heads.class_count);
        const float *theirs = source->values + source->graph.parameters[i].offset + source_field * length;
        assert_int_equal(!memcmp(model->values + ours->offset + field * length, theirs, length * sizeof(float)), same);
    }
}

static void classes_keep_their_weights_by_name(void **state) {
    (void)state;
    char *names[] = {"blue", "Red", "grey"}; // the data's are red and green
    for (int turn = 0; turn < 4; turn++) {
        int count = turn ? 3 : 2;
        bool inherits = turn < 3;
        Model *source = model_of_text(small_cfg, count, 9);
        for (int i = 0; i < count; i++) {
            free(source->class_names[i]);
            source->class_names[i] = text_copy(names[i]);
        }
        RunRequest request = toy_request("adopted", outputs);
        request.overwrite = true;
        request.cfg = turn == 1 ? NULL : scratch_text("small.cfg", small_cfg);
        request.recipe.heads = inherits ? HEADS_INHERIT : HEADS_FRESH;
        request.weights = scratch_path("source.safetensors");
        request.recipe.size = TOY_SIZE;
        assert_true(model_write(source, request.weights, &error));
        Run run;
        toy_open(&run, &request, -1);
        assert_int_equal(run.model->graph.heads.class_count, 2);
        for (int field = 0; field < BOX_FIELDS; field++)
            assert_same_field(run.model, field, source, field, inherits);
        assert_same_field(run.model, BOX_FIELDS, source, BOX_FIELDS + 1, inherits);
        assert_same_field(run.model, BOX_FIELDS + 1, source, BOX_FIELDS + 1, false);
        assert_true(*values_named(run.model, "stem.conv.weight") == *values_named(source, "stem.conv.weight"));
        toy_close(&run);
        model_free(source);
    }
}

static Model *write_model_of(const char *first, const char *second, const char *path) {
    Model *model = model_of_text(small_cfg, 2, 9);
    const char *names[] = {first, second};
    for (int i = 0; i < 2; i++) {
        free(model->class_names[i]);
        model->class_names[i] = text_copy(names[i]);
    }
    assert_true(model_write(model, path, &error));
    return model;
}

static void no_class_is_matched_by_its_place(void **state) {
    (void)state;
    RunRequest request = toy_request("placed", outputs);
    request.cfg = scratch_text("small.cfg", small_cfg);
    request.recipe.size = TOY_SIZE;
    request.weights = scratch_path("numbered.safetensors");
    request.teacher = scratch_path("reversed.safetensors");
    Model *source = write_model_of("0", "1", request.weights);
    Model *teacher = write_model_of("<script>green", "Red", request.teacher);
    Run run;
    toy_open(&run, &request, -1);
    assert_same_field(run.model, 0, source, 0, true);
    for (int i = 0; i < 2; i++) {
        assert_same_field(run.model, BOX_FIELDS + i, source, BOX_FIELDS + i, false);
        assert_same_field(run.workshop.teacher, BOX_FIELDS + i, teacher, BOX_FIELDS + 1 - i, true);
    }
    toy_close(&run);
    model_free(source);
    model_free(teacher);
    expect(RUN_ESPALIER("eval", request.weights, toy_data()), 1, "classes are matched by name");

    Dataset both = {.class_names = (char *[]){"Tree", "tree", "POST"}, .class_count = 3};
    int *matches = dataset_match_classes(&both, (char *[]){"post", "tree"}, 2);
    assert_true(matches[0] == -1 && matches[1] == 1 && matches[2] == 0);
    free(matches);
}

static void a_later_split_never_scores_training_images(void **state) {
    (void)state;
    const char *data = scratch_path("dealt"), *model = scratch_path("one/" BEST_FILE),
               *further = scratch_path("further");
    assert_int_equal(RUN_ESPALIER("split", toy_data(), "--ratio", "1:3", "--group", "none", "--out", data).status, 0);
    expect(RUN_ESPALIER("eval", model, data), 0, "left out");
    expect(RUN_ESPALIER("finetune", model, data, "--epochs", "1", "--out", further), 0, "left out");
    expect(RUN_ESPALIER("finetune", model, data, "--resume", "--out", further), 0, "had finished");
    expect(RUN_ESPALIER("eval", scratch_path("further/" BEST_FILE), data), 0, "left out");
}

static void new_classes_get_anchors_that_fit(void **state) {
    (void)state;
    Model *model = model_read(scratch_path("one/" BEST_FILE), &error);
    assert_non_null(model);
    for (int i = 0; i < 4; i++)
        model->graph.heads.anchors[i] = 300;
    const char *path = scratch_path("misfit.safetensors"), *folder = scratch_path("refit");
    for (int turn = 0; turn < 3; turn++) {
        model->class_names[0][0] = turn ? 'b' : 'r';
        assert_true(model_write(model, path, &error));
        expect(RUN_ESPALIER("finetune", path, toy_data(), "--epochs", "1", "--overwrite", "--out", folder,
                            turn == 2 ? "--anchors=keep" : NULL),
               0, turn == 1 ? "anchors: clustered" : "anchors: kept");
    }
    model_free(model);
}

static void a_cfg_is_built_before_the_data_is_read(void **state) {
    (void)state;
    const char *cfg = scratch_text("unbuilt.cfg", "[net]\nbase=toy.cfg\n[conv]\nname=stem\nfilter=3\n");
    expect(RUN_ESPALIER("train", cfg, "absent", "--out", scratch_path("none")), 1, "unbuilt.cfg:5");
    expect(RUN_ESPALIER("ablate", "absent", cfg, "--out", scratch_path("none")), 1, "unbuilt.cfg:5");
}

static void a_run_goes_on_at_its_own_width(void **state) {
    (void)state;
    expect(TRAIN("narrow", "--epochs", "1", "--width", "0.5"), 0, "1/1");
    expect(TRAIN("narrow", "--resume"), 0, "had finished");
    expect(TRAIN("narrow", "--resume", "--width", "0.75"), 1, "another --width");
    for (int again = 0; again < 2; again++)
        expect(RUN_ESPALIER("ablate", toy_data(), toy_cfg(), "--epochs", "1", "--seeds", "1", "--out",
                            scratch_path("study"), again ? NULL : "--width=0.5"),
               0, again ? "had finished" : "1/1");
}

static void drop_keys(const char *name, const char *const keys[][2], int count) {
    Cfg *cfg = cfg_read(scratch_path(name), &error);
    assert_non_null(cfg);
    for (int i = 0; i < count; i++)
        cfg_unset(cfg, keys[i][0], keys[i][1]);
    char *text = cfg_print(cfg);
    scratch_text(name, text);
    free(text);
    cfg_free(cfg);
}

static void a_run_from_before_a_key_existed_resumes(void **state) {
    (void)state;
    const char *const later[][2] = {{"train", "length"}, {"train", "validate_every"}, {"train", "heads"}};
    expect(TRAIN("old", "--epochs", "1", "--recipe", "cfg/reference.cfg"), 0, "1/1");
    drop_keys("old/" RECIPE_FILE, later, COUNT_OF(later));
    expect(TRAIN("old", "--resume"), 0, "had finished");
    scratch_text("study/" RECIPE_FILE, "[train]\nepochs=1\n");
    expect(RUN_ESPALIER("ablate", toy_data(), toy_cfg(), "--out", scratch_path("study")), 1, "lacks size in [train]");
}

static void changed_or_broken_data_is_found_before_training(void **state) {
    (void)state;
    expect(TRAIN("before", "--epochs", "1"), 0, "train   1/1");
    scratch_text("toy/00.txt", "0 0.5 0.5 0.3 0.3\n");
    scratch_text("toy/01.txt", "1 0.5 0.5 0.3 0.3\n");
    expect(TRAIN("before", "--resume"), 1, "other images or labels");
    size_t size;
    void *bytes = file_read(scratch_path("toy/07.png"), 1 << 20, &size, &error);
    assert_true(file_write(scratch_path("toy/07.png"), bytes, size / 2, &error));
    free(bytes);
    expect(TRAIN("after", "--epochs", "1"), 1, "07.png");
    assert_false(folder_exists(scratch_path("after")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_command_repeats_itself_and_guards_its_folder),
        cmocka_unit_test(a_model_remembers_the_datas_own_split),
        cmocka_unit_test(classes_keep_their_weights_by_name),
        cmocka_unit_test(no_class_is_matched_by_its_place),
        cmocka_unit_test(a_later_split_never_scores_training_images),
        cmocka_unit_test(new_classes_get_anchors_that_fit),
        cmocka_unit_test(a_cfg_is_built_before_the_data_is_read),
        cmocka_unit_test(a_run_goes_on_at_its_own_width),
        cmocka_unit_test(a_run_from_before_a_key_existed_resumes),
        cmocka_unit_test(changed_or_broken_data_is_found_before_training), // last: it spoils the data
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
