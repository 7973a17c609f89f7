// --labelled-on and --skip-bad.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "tests/support/results.h"
#include "tests/support/toy.h"
#include "tests/support/workspace.h"

#include <glib.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define SIZE(width, height) "<size><width>" #width "</width><height>" #height "</height></size>"
#define OBJECT(name, left, top, right, bottom)                                                                         \
    "<object><name>" name "</name><bndbox><xmin>" #left "</xmin><ymin>" #top "</ymin><xmax>" #right                    \
    "</xmax><ymax>" #bottom "</ymax></bndbox></object>"
#define XML(body) "<annotation>" body "</annotation>"
#define CORNER OBJECT("t", 0, 0, 32, 16)
#define GOOD_LINE "0 0.5 0.5 0.5 0.5\n"

static Error error;

static void expect(Outcome outcome, int status, const char *message) {
    assert_contains(outcome.err, message);
    assert_int_equal(outcome.status, status);
}

// Where put_photo's white corner lies in the upright picture.
static Box white_part(const char *path) {
    Image image;
    assert_true(image_read(path, &image, &error));
    Box box = {INFINITY, INFINITY, 0, 0};
    for (int y = 0; y < image.height; y++)
        for (int x = 0; x < image.width; x++)
            if (image.pixels[((size_t)y * image.width + x) * 3] > 230)
                box = (Box){fminf(box.left, x), fminf(box.top, y), fmaxf(box.right, x + 1), fmaxf(box.bottom, y + 1)};
    free(image.pixels);
    return box;
}

static void assert_boxes(LabelledOn labelled_on, const Box *expected, int warnings) {
    Problems problems = {0};
    Dataset *dataset = dataset_inspect("data", &(DatasetOptions){.labelled_on = labelled_on}, &problems);
    assert_true(problems.fault_count == 0 && problems.count == warnings && dataset->sample_count == 3);
    for (int i = 0; i < dataset->sample_count; i++) {
        Box box = dataset->samples[i].labels[0].box, wanted = expected[i];
        assert_true(fabsf(box.left - wanted.left) + fabsf(box.top - wanted.top) + fabsf(box.right - wanted.right) +
                        fabsf(box.bottom - wanted.bottom) <
                    0.01F);
    }
    dataset_free(dataset);
    problems_free(&problems);
}

static void the_option_settles_all_eight_orientations(void **state) {
    (void)state;
    put_text("data/classes.txt", "t\n");
    put_text("data/a.txt", "0 0.1666667 0.125 0.3333333 0.25\n");
    put_text("data/b.xml", XML(CORNER));
    put_text("data/c.xml", XML(SIZE(96, 64) CORNER));
    for (int orientation = 1; orientation <= 8; orientation++) {
        put_photo("data/a.jpg", orientation);
        put_photo("data/b.jpg", orientation);
        put_photo("data/c.jpg", orientation);
        Box white = white_part("data/a.jpg"), written = {0, 0, 32, 16};
        assert_boxes(LABELLED_ON_STORED, (Box[]){white, white, white}, orientation == 1);
        // The third label's size shows that it is of the stored pixels, whatever the option says.
        if (orientation >= 5)
            assert_boxes(LABELLED_ON_UPRIGHT, (Box[]){{0, 0, 64 / 3.0F, 24}, written, white}, 2);
        else
            assert_boxes(LABELLED_ON_UPRIGHT, (Box[]){written, written, written}, 1);
    }
    expect(RUN_ESPALIER("anchors", "data"), 1, "--labelled-on stored");
    assert_int_equal(RUN_ESPALIER("check", "data", "--labelled-on", "stored").status, 0);
    assert_true(unlink("data/b.xml") == 0 && unlink("data/c.xml") == 0);
    expect(RUN_ESPALIER("check", "data"), 0, "--labelled-on stored");
}

static void assert_skips(const char *data, const char *kept, int left_out) {
    expect(RUN_ESPALIER("check", data), 1, "--skip-bad");
    json_t *result = result_of(RUN_ESPALIER("check", data, "--skip-bad", "--json"));
    json_t *images = json_object_get(result, "images");
    assert_int_equal(json_array_size(images), 1);
    assert_string_equal(json_string_value(json_object_get(json_array_get(images, 0), "file")), kept);
    assert_int_equal(json_array_size(json_object_get(json_object_get(result, "skipped"), "images")), left_out);
    json_decref(result);
}

static void an_image_with_any_fault_is_left_out_whole(void **state) {
    (void)state;
    static const char *const labels[][2] = {
        {"data/good.txt", GOOD_LINE},
        {"data/line.txt", GOOD_LINE "0 0.5\n"},
        {"data/number.txt", GOOD_LINE "7 0.5 0.5 0.1 0.1\n"},
        {"data/name.xml", XML(SIZE(96, 64) CORNER OBJECT("other", 1, 1, 9, 9))},
        {"data/outside.xml", XML(SIZE(96, 64) CORNER OBJECT("t", 200, 1, 300, 9))},
        {"data/size.xml", XML(SIZE(50, 50) CORNER)},
        {"data/empty.xml", ""},
        {"data/twice.txt", GOOD_LINE},
        {"data/cut.txt", GOOD_LINE},
    };
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++) {
        char image[32];
        snprintf(image, sizeof image, "%.*sjpg", (int)strlen(labels[i][0]) - 3, labels[i][0]);
        put_photo(image, 1);
        put_text(labels[i][0], labels[i][1]);
    }
    put_photo("data/twice.jpeg", 1);
    assert_int_equal(truncate("data/cut.jpg", (off_t)file_size("data/cut.jpg") - 20), 0);
    put_text("data/classes.txt", "t\n");
    assert_skips("data", "data/good.jpg", 9);

    // Also where only headers would be read.
    Problems skipped = {0};
    Dataset *dataset = dataset_open("data", &(DatasetOptions){.skip_bad = true, .skipped = &skipped}, &error);
    assert_true(dataset->sample_count == 1 && skipped.count == 8 + 9);
    dataset_free(dataset);
    problems_free(&skipped);
}

static void a_bad_box_in_a_file_of_many_images_costs_only_its_own(void **state) {
    (void)state;
    static const char *const faults[] = {"'category_id': 5, 'bbox': [1, 1, 9, 9]", "'bbox': [1, 1, 9, 9]",
                                         "'category_id': 1, 'bbox': [1, 1, 9]", "'category_id': 1",
                                         "'category_id': 1, 'bbox': [NaN, -Infinity, 9, 9]"};
    put_photo("data/NaN.jpg", 1);
    put_photo("data/b.jpg", 1);
    for (int i = 0; i < COUNT_OF(faults); i++) {
        char *text =
            text_format("{'categories': [{'id': 1, 'name': 't\\''}], 'images': [{'id': 1, 'file_name': 'NaN.jpg'}, "
                        "{'id': 2, 'file_name': 'b.jpg'}, {'id': 3, 'file_name': 'gone.jpg'}], 'annotations': ["
                        "{'image_id': 1, 'category_id': 1, 'bbox': [1, 1, 9, 9], 'area': NaN}, "
                        "{'image_id': 2, 'category_id': 1, 'bbox': [1, 1, 9, 9]}, {'image_id': 2, %s}]}",
                        faults[i]);
        put_text("data/all.json", g_strdelimit(text, "'", '"'));
        free(text);
        assert_skips("data/all.json", "data/NaN.jpg", 1);
    }
    char createml[] =
        "[{'image': 'b.jpg', 'annotations': [{'label': 't', 'coordinates': {'x': 9}}]}, {'image': 'NaN.jpg', "
        "'annotations': [{'label': 't', 'coordinates': {'x': 9, 'y': 9, 'width': 4, 'height': 4}}]}]";
    put_text("data/all.json", g_strdelimit(createml, "'", '"'));
    assert_skips("data", "data/NaN.jpg", 1);
}

static void damage_in_a_large_set_is_skipped_too(void **state) {
    (void)state;
    put_photo("data/a.jpg", 1);
    assert_int_equal(truncate("data/a.jpg", PROMPT_BYTES + 1), 0);
    Image image = {64, 64, calloc(64 * 64 * 3 + IMAGE_SLACK, 1)};
    assert_true(image_write("data/b.png", &image, &error));
    free(image.pixels);
    size_t size;
    char *bytes = file_read("data/b.png", 1 << 20, &size, &error);
    bytes[size - 24] ^= 0x55; // among the pixels, so that the file still ends as a whole one does
    put_bytes("data/b.png", bytes, size);
    free(bytes);
    put_text("data/a.txt", GOOD_LINE);
    put_text("data/b.txt", GOOD_LINE);
    for (int skip = 0; skip < 2; skip++) {
        DatasetOptions options = {.decode_images = true, .promptly = true, .skip_bad = skip};
        Dataset *dataset = dataset_open("data", &options, &error);
        assert_int_equal(dataset->sample_count, 2 - skip);
        dataset_free(dataset);
    }
}

static void faults_of_the_whole_set_stay_errors(void **state) {
    (void)state;
    put_photo("data/train/a.jpg", 1);
    put_photo("data/val/b.jpg", 1);
    put_text("data/train/a.txt", GOOD_LINE);
    put_text("data/val/b.txt", "0 0.5\n");
    expect(RUN_ESPALIER("anchors", "data", "--skip-bad"), 1, "all of its val images are refused");
    put_text("data/val/b.txt", GOOD_LINE);
    put_text("first.txt", "data/train/a.jpg\ndata/train/gone.jpg\n");
    put_text("second.txt", "data/val/gone.jpg\n");
    put_text("lists.data", "train = first.txt\nvalid = second.txt\n");
    expect(RUN_ESPALIER("anchors", "lists.data", "--skip-bad"), 1, "all of its val images are refused");
    put_text("second.txt", "data/val/b.jpg\n");
    expect(RUN_ESPALIER("check", "lists.data", "--skip-bad"), 0, "gone.jpg does not exist");
    put_text("data/train/classes.txt", "t\n");
    put_text("data/val/classes.txt", "u\n");
    Outcome outcome = RUN_ESPALIER("check", "data", "--skip-bad");
    expect(outcome, 1, "unusable class lists");
    assert_null(strstr(outcome.err, "--skip-bad"));
}

#define TRAIN(...) RUN_ESPALIER("train", toy_cfg(), toy_data(), "--epochs", "1", "--out", "run", __VA_ARGS__)

static void a_run_lists_what_it_skipped_and_resumes_only_with_the_same(void **state) {
    (void)state;
    toy_data();
    scratch_text("toy/03.txt", "0 0.5\n");
    expect(TRAIN("--json"), 1, "--skip-bad");
    json_t *result = result_of(TRAIN("--skip-bad", "--json"));
    json_t *images = json_object_get(json_object_get(result, "skipped"), "images");
    assert_string_equal(json_string_value(json_array_get(images, 0)), scratch_path("toy/03.png"));
    json_decref(result);
    char *list = file_read_text("run/skipped.txt", 1 << 20, &error);
    assert_contains(list, "03.txt:1: ");
    assert_contains(list, "03.png: is left out");
    free(list);
    expect(TRAIN("--resume"), 0, "03.png: is left out");
    expect(TRAIN("--resume", "--labelled-on", "stored"), 1, "began with --labelled-on auto");
    scratch_text("toy/03.txt", GOOD_LINE);
    expect(TRAIN("--resume"), 1, "now gives other images or boxes");
    assert_int_equal(TRAIN("--overwrite").status, 0);
    assert_false(file_exists("run/skipped.txt"));
    expect(TRAIN("--resume", "--skip-bad"), 1, "began without --skip-bad");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(the_option_settles_all_eight_orientations),
        WORKSPACE_TEST(an_image_with_any_fault_is_left_out_whole),
        WORKSPACE_TEST(a_bad_box_in_a_file_of_many_images_costs_only_its_own),
        WORKSPACE_TEST(damage_in_a_large_set_is_skipped_too),
        WORKSPACE_TEST(faults_of_the_whole_set_stay_errors),
        WORKSPACE_TEST(a_run_lists_what_it_skipped_and_resumes_only_with_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
