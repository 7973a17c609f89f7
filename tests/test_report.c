// The figures and their page, on a model whose answers are known.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/matrix.h"
#include "infer/heatmap.h"
#include "infer/review.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/spots.h"
#include "train/logs.h"

#include <jansson.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define RED "花椒 <b>"
#define BLUE "=شجرة"

static Error error;

static void write_model(const char *name, int size) {
    Model *model = spots_model();
    for (int i = 0; i < 2; i++) {
        free(model->class_names[i]);
        model->class_names[i] = text_copy(i == SPOT_RED ? RED : BLUE);
    }
    model->size = size;
    assert_true(model_write(model, scratch_path(name), &error));
    model_free(model);
}

// One photo with a red spot and a blue one. The red one is labelled, and so is a blue one that is not there.
static int start(void **state) {
    (void)state;
    const char *const folders[] = {"data", "a/run", "b/run"};
    for (int i = 0; i < COUNT_OF(folders); i++)
        assert_true(folder_create(scratch_path(folders[i]), &error));
    spots_write(scratch_path("data/1.png"), 128, 128,
                (Detection[]){{{32, 32, 48, 48}, 0, SPOT_RED}, {{96, 96, 112, 112}, 0, SPOT_BLUE}}, 2);
    scratch_text("data/classes.txt", RED "\n" BLUE "\n");
    scratch_text("data/1.txt", "0 0.3125 0.3125 0.125 0.125\n1 0.75 0.25 0.125 0.125\n");
    write_model("a/run/best.safetensors", SPOTS_SIZE);
    write_model("b/run/best.safetensors", 2 * SPOTS_SIZE);
    scratch_text("a/run/log.csv", "epoch,map50,box_loss\n1,0.2,0.1\n2,0.5,nan\n");
    return 0;
}

static void each_object_has_one_fate(void **state) {
    (void)state;
    Label labels[] = {{.box = {0, 0, 10, 10}},
                      {.box = {20, 0, 30, 10}, .class_index = 1},
                      {.box = {40, 0, 50, 10}, .difficult = true},
                      {.box = {60, 0, 90, 30}}};
    // A wrong class on the first label, then the right one, twice; a wrong class alone; an excused one; a faint one.
    Detection found[] = {{{0, 0, 10, 10}, 0.9F, 1},  {{0, 0, 10, 10}, 0.8F, 0},  {{0, 0, 10, 9}, 0.7F, 0},
                         {{20, 0, 30, 10}, 0.6F, 0}, {{40, 0, 50, 10}, 0.5F, 0}, {{60, 0, 90, 30}, 0.1F, 0}};
    Sample sample = {.width = 100, .height = 100, .labels = labels, .label_count = COUNT_OF(labels)};
    Review review = {0};
    review_image(&review, &sample, (Detections){found, COUNT_OF(found)});
    const Pairing expected[] = {{0, 0}, {1, 0}, {0, NONE}, {NONE, 1}, {NONE, 0}};
    assert_int_equal(review.pairing_count, COUNT_OF(expected));
    assert_memory_equal(review.pairings, expected, sizeof expected);
    assert_true(review.misses.count == 1 && review.misses.items->class_index == 1 && review.misses.items->other == 0);
    assert_true(review.alarms.count == 1 && review.alarms.items->score == 0.9F && review.alarms.items->other == 0);
    for (int i = 0; i < 20; i++)
        review_image(&review, &sample,
                     (Detections){&(Detection){{0, 50, 9, 59}, 0.3F + 0.01F * (float)(i * 7 % 20), 0}, 1});
    assert_int_equal(review.alarms.count, MOST_MISTAKES);
    for (int i = 1; i < MOST_MISTAKES; i++)
        assert_float_equal(review.alarms.items[i].score, 0.5 - 0.01 * i, 1e-6);
    assert_true(review.misses.items->box.right == 90);
    review_free(&review);
}

static void curves_follow_the_detections(void **state) {
    (void)state;
    Label labels[] = {{.box = {0, 0, 9, 9}}, {.box = {20, 0, 29, 9}}, {.box = {40, 0, 49, 9}}, {.box = {60, 0, 69, 9}}};
    Tally *tally = tally_create(PROTOCOL_COCO, 1);
    tally_add(tally, (Detection[]){{labels[0].box, 0.9F, 0}, {{0, 50, 9, 59}, 0.6F, 0}, {labels[1].box, 0.3F, 0}}, 3,
              labels, 4);
    Curves curves = tally_curves(tally, 0);
    tally_free(tally);
    assert_float_equal(curves.precision[CURVE_POINTS / 5], 1, 0);
    assert_float_equal(curves.precision[2 * CURVE_POINTS / 5], 2 / 3.0, 1e-6);
    assert_float_equal(curves.precision[3 * CURVE_POINTS / 5], 0, 0);
    assert_float_equal(curves.f1[CURVE_POINTS / 10], 4 / 7.0, 1e-6);
    assert_float_equal(curves.f1[CURVE_POINTS - 1], 0, 0);
}

static void heat_is_shared_over_the_photo_and_boxes_count_once(void **state) {
    (void)state;
    // The heat rises evenly across the photo. The lower row lies in the padding.
    Heatmap map = {.width = 2, .height = 3, .values = (float[]){0, 1, 0, 1, 9, 9}, .extent = {-2000, 0, 6000, 300}};
    HeatShare share = heatmap_share(&map, 4000, 100, (Box[]){{2000, 0, 4000, 100}, {3000, 20, 3500, 80}}, 2);
    assert_float_equal(share.heat, 0.75, 1e-3);
    assert_float_equal(share.area, 0.5, 1e-3);
    map.values = (float[6]){0};
    assert_true(isnan(heatmap_share(&map, 4000, 100, NULL, 0).heat));
}

static void a_matrix_grows_with_its_classes(void **state) {
    (void)state;
    enum { SIDE = 81, FULL = 0x08519C };
    static int counts[SIDE][SIDE] = {[0][SIDE - 1] = 7};
    const char *names[SIDE], *path = scratch_path("matrix.png");
    for (int i = 0; i < SIDE; i++)
        names[i] = "traffic light";
    Image image;
    assert_true(figure_write(matrix_figure(&(Matrix){"rows", "columns", names, counts[0], SIDE}), path, &error));
    assert_true(image_read(path, &image, &error));
    assert_in_range(image.height, SIDE * 28, SIDE * 32);
    int full = 0;
    for (int i = 0; i < image.width * image.height; i++) {
        const uint8_t *pixel = image.pixels + 3 * i;
        if ((pixel[0] << 16 | pixel[1] << 8 | pixel[2]) == FULL && ++full)
            assert_true(i / image.width < 60 && i % image.width > 0.9 * image.width);
    }
    assert_in_range(full, 400, 28 * 28);
    free(image.pixels);
}

static void logs_are_cut_back_and_read_again(void **state) {
    (void)state;
    const char *folder = scratch_path("logs");
    Model *model = model_of_text(small_cfg, 1, 0);
    Epoch epochs[3] = {[1].measures[MEASURE_VALIDATION_CLASS_LOSS] = 0.25};
    assert_true(folder_create(folder, &error) && logs_start(folder, 0, &error));
    for (int count = 1; count <= 3; count++)
        assert_true(logs_add(folder, &(History){epochs, count}, model, 1, 1, &error));
    Logs logs = {0};
    assert_true(logs_start(folder, 2, &error) && logs_read(folder, &logs, &error));
    assert_int_equal(logs.count, 2);
    assert_true(logs.epochs[1].measures[MEASURE_VALIDATION_CLASS_LOSS] == 0.25F);
    assert_int_equal(logs.epochs[1].gammas[(int)(1 / GAMMA_BIN_WIDTH)], model_summary(model, 64).channels);
    free(logs.epochs);
    scratch_text("logs/" LOG_FILE, "epoch,map50\n1,0.5\n2,high\n");
    assert_false(logs_read(folder, &logs, &error));
    assert_contains(error.message, "log.csv:3: 'high' is not a number");
    free(logs.epochs);
    model_free(model);
}

static void runs_are_compared_and_names_stay_text(void **state) {
    (void)state;
    const char *out = scratch_path("out"), *first = scratch_path("a/run"), *data = scratch_path("data");
    Outcome outcome = RUN_ESPALIER("report", first, scratch_path("b/run/best.safetensors"), "--data", data, "--out",
                                   out, "--precision", "f32");
    assert_int_equal(outcome.status, 0);
    assert_null(strstr(outcome.err, "no installed font"));
    char *page = file_read_text(scratch_path("out/report.html"), 64 << 20, &error);
    assert_contains(page, "花椒 &lt;b&gt;");
    assert_contains(page, BLUE);
    assert_null(strstr(page, "<b>"));
    free(page);
    char *sheet = file_read_text(scratch_path("out/figures/scores.csv"), 1 << 20, &error);
    assert_contains(sheet, "\na/run," RED ",1,1.00000,1.00000,1.00000,1.00000,1.00000\na/run,'" BLUE ",1,0.00000,");
    assert_contains(sheet, "\nb/run," RED ",1,0.00000,");
    free(sheet);
    const char *const files[] = {"map50.png",       "pr.svg",       "f1-2.png",
                                 "confusion-1.svg", "misses-1.png", "false-alarms-2.svg",
                                 "detections.png",  "gradcam.svg"};
    for (int i = 0; i < COUNT_OF(files); i++) {
        char *path = text_format("%s/figures/%s", out, files[i]);
        assert_true(file_exists(path));
        free(path);
    }
    assert_contains(RUN_ESPALIER("report", first, "--out", out).err, "pass --overwrite");
    assert_int_equal(RUN_ESPALIER("report", first, "--out", out, "--overwrite").status, 0);
    assert_true(file_exists(scratch_path("out/figures/map50.svg")) && !file_exists(scratch_path("out/figures/pr.svg")));
    assert_contains(RUN_ESPALIER("report", first, data, "--out", out).err, "labelled images go after --data");
    assert_contains(RUN_ESPALIER("report", first, "--data", data, "--out", scratch_path("data/in")).err,
                    "never written to");
    assert_false(folder_exists(scratch_path("data/in")));
}

static void models_that_split_differently_share_only_unseen_images(void **state) {
    (void)state;
    enum { IMAGES = 60 };
    assert_true(folder_create(scratch_path("many"), &error));
    scratch_text("many/classes.txt", "red\n");
    for (int i = 0; i < IMAGES; i++) {
        char name[32];
        snprintf(name, sizeof name, "many/%d.png", i);
        spots_write(scratch_path(name), 64, 64, &(Detection){{0, 0, 2 + i, 8}, 0, SPOT_RED}, 1);
        snprintf(name, sizeof name, "many/%d.txt", i);
        scratch_text(name, "0 0.5 0.5 0.2 0.2\n");
    }
    const char *paths[] = {scratch_path("0.safetensors"), scratch_path("1.safetensors")};
    int held_out[IMAGES] = {0}, shared = 0;
    for (int seed = 0; seed < 2; seed++) {
        Dataset *dataset = dataset_open(scratch_path("many"), &(DatasetOptions){0}, &error);
        Model *model = spots_model();
        assert_true(split_complete(dataset, (uint64_t)seed, &model->split, &error) &&
                    model_write(model, paths[seed], &error));
        for (int i = 0; i < IMAGES; i++)
            shared += dataset->samples[i].split == SPLIT_VALIDATION && held_out[i]++;
        model_free(model);
        dataset_free(dataset);
    }
    assert_true(shared > 0);
    char *warning = text_format("only the %d of", shared);
    assert_contains(RUN_ESPALIER("gradcam", paths[0], "--compare", paths[1], "--data", scratch_path("many"), "--out",
                                 scratch_path("unseen"))
                        .err,
                    warning);
    free(warning);
}

static void gradcam_compares_models_and_methods_against_the_labels(void **state) {
    (void)state;
    const char *first = scratch_path("a/run/best.safetensors"), *second = scratch_path("b/run/best.safetensors");
    Outcome outcome = RUN_ESPALIER("gradcam", first, "--compare", second, "--method", "all", "--classes", RED, "--data",
                                   scratch_path("data"), "--json", "--out", scratch_path("heat"));
    assert_int_equal(outcome.status, 0);
    json_t *line = json_loads(outcome.out, 0, NULL), *maps, *others;
    const char *sheet;
    assert_int_equal(
        json_unpack(line, "{so s[{so}!] s[s!]}", "maps", &maps, "compared", "detections", &others, "sheets", &sheet),
        0);
    assert_int_equal(json_array_size(others), 4); // at twice the size, the spot fills four cells
    assert_int_equal(json_array_size(maps), 6);
    for (int i = 0; i < 6; i++) {
        double heat, area;
        assert_int_equal(
            json_unpack(json_array_get(maps, i), "{sf sf}", "heat_in_boxes", &heat, "area_in_boxes", &area), 0);
        // Along each axis, the slopes that lead out of the box hold a quarter of one cell's heat.
        double alone = pow(1 - 0.25 / (1 + i % 2), 2);
        if (i < 2) // Grad-CAM also lights the blue spot, whose channel raises objectness
            assert_true(heat > 0.5 * alone && heat < 0.7 * alone);
        else
            assert_float_equal(heat, alone, 0.01);
        assert_float_equal(area, 1 / 64.0, 1e-6);
    }
    assert_true(text_ends_with(sheet, "1-compare.png") && file_exists(scratch_path("heat/1-compare.svg")));
    assert_true(file_exists(scratch_path("heat/1-hirescam-model2.npy")));
    json_decref(line);
    assert_int_equal(
        RUN_ESPALIER("gradcam", first, "1.png", "--compare", second, "--per", "class", "--out", scratch_path("heat"))
            .status,
        2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_object_has_one_fate),
        cmocka_unit_test(curves_follow_the_detections),
        cmocka_unit_test(heat_is_shared_over_the_photo_and_boxes_count_once),
        cmocka_unit_test(a_matrix_grows_with_its_classes),
        cmocka_unit_test(logs_are_cut_back_and_read_again),
        cmocka_unit_test(runs_are_compared_and_names_stay_text),
        cmocka_unit_test(models_that_split_differently_share_only_unseen_images),
        cmocka_unit_test(gradcam_compares_models_and_methods_against_the_labels),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
