#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/dataset.h"
#include "data/synth/render.h"
#include "data/synth/synth.h"
#include "tests/support/scratch.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static Error error;

static const char *write_orchard(const char *name, SynthOptions options, SynthTotals *totals) {
    const char *folder = scratch_path(name);
    assert_true(synth_write(folder, &options, totals, &error));
    return folder;
}

static void the_folder_reads_as_a_data_set(void **state) {
    (void)state;
    SynthTotals totals;
    const char *folder = write_orchard("new/orchard", (SynthOptions){8, 160, 0}, &totals);
    Dataset *dataset = dataset_open(folder, &(DatasetOptions){.decode_images = true}, &error);
    assert_non_null(dataset);
    assert_int_equal(dataset->sample_count, 8);
    assert_int_equal(dataset->class_count, 2);
    assert_string_equal(dataset->class_names[0], "trunk");
    assert_string_equal(dataset->class_names[1], "person");
    assert_string_equal(dataset->samples[7].name, "winter/orchard_00007.jpg");
    int labels[2] = {0}, difficult = 0;
    for (const Sample *sample = dataset->samples; sample < dataset->samples + 8; sample++) {
        assert_true(sample->width == 160 && sample->height == 120);
        for (int i = 0; i < sample->label_count; i++) {
            labels[sample->labels[i].class_index]++;
            difficult += sample->labels[i].difficult;
        }
    }
    assert_true(labels[0] > 8 * 8 && labels[1] > 0 && difficult < labels[0] / 4);
    assert_true(labels[0] == totals.trunks && labels[1] == totals.people && difficult == totals.difficult);
    dataset_free(dataset);
}

typedef enum { WIDTH, HEIGHT, FX, FY, CX, CY, YAW, PITCH, OFFSET, ELEVATION, SPACING, END_X, END_Y, COLUMNS } Column;

// Where the middle of a box's lower edge meets the ground, by the conventions that the manual states.
static void locate_foot(const double *pose, Box box, double *x, double *z) {
    double across = ((box.left + box.right) / 2 - pose[CX]) / pose[FX], down = (box.bottom - pose[CY]) / pose[FY];
    double pitch = pose[PITCH] * M_PI / 180, yaw = pose[YAW] * M_PI / 180;
    double ahead = cos(pitch) - down * sin(pitch), reach = pose[ELEVATION] / (sin(pitch) + down * cos(pitch));
    *x = pose[OFFSET] + reach * (across * cos(yaw) + ahead * sin(yaw));
    *z = reach * (ahead * cos(yaw) - across * sin(yaw));
}

// Returns how many of the sample's near trunks stand on a row, and adds all of them to `near`.
static int trunks_on_rows(const Sample *sample, char *row, int *near) {
    double pose[COLUMNS];
    for (int i = -3; i < COLUMNS; i++) {
        const char *field = strsep(&row, ",");
        assert_true(field && (i < 0 || text_to_number(field, &pose[i])));
    }
    double pitch = pose[PITCH] * M_PI / 180;
    assert_float_equal(pose[END_X], (pose[CX] - pose[FX] * tan(pose[YAW] * M_PI / 180) / cos(pitch)), 0.01);
    assert_float_equal(pose[END_Y], (pose[CY] - pose[FY] * tan(pitch)), 0.01);
    int on_rows = 0;
    for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++) {
        double x, z;
        locate_foot(pose, label->box, &x, &z);
        if (label->class_index == SUBJECT_TRUNK && !label->difficult && z < 8) {
            ++*near;
            on_rows += fabs(remainder(x - pose[SPACING] / 2, pose[SPACING])) < 0.1 * fabs(x - pose[OFFSET]);
        }
    }
    return on_rows;
}

static void the_poses_put_the_labelled_trunks_on_the_rows(void **state) {
    (void)state;
    SynthTotals totals;
    const char *folder = write_orchard("posed", (SynthOptions){8, 640, 3}, &totals);
    char *path = path_join(folder, "poses.csv"), *text = file_read_text(path, 1 << 20, &error), *rest = text;
    Dataset *dataset = dataset_open(folder, &(DatasetOptions){0}, &error);
    assert_non_null(dataset);
    assert_contains(text, "\nautumn/orchard_00002.jpg,autumn,front,640,480,");
    assert_contains(text, "\nautumn/orchard_00006.jpg,autumn,back,640,480,");
    int near = 0, on_rows = 0;
    for (char *row; (row = text_next_line(&rest));)
        for (const Sample *sample = dataset->samples; sample < dataset->samples + dataset->sample_count; sample++)
            if (text_starts_with(row, sample->name) && row[strlen(sample->name)] == ',')
                on_rows += trunks_on_rows(sample, row, &near);
    assert_true(near >= 25);
    assert_true(on_rows >= 0.85 * near);
    dataset_free(dataset);
    free(text);
    free(path);
}

static void only_what_is_visible_is_sighted(void **state) {
    (void)state;
    Subject subjects[3] = {0};
    // At 64 pixels a metre and 1 m: a post 16 wide, another behind its right edge, and a third right behind it.
    Rod rods[] = {{{0, -1, 4}, {0, 9, 4}, 0.5F, 0.5F, {1, 0, 0}, SURFACE_SMOOTH, 0},
                  {{1, -1, 8}, {1, 9, 8}, 0.5F, 0.5F, {0, 0, 1}, SURFACE_SMOOTH, 1},
                  {{0, -1, 8}, {0, 9, 8}, 0.5F, 0.5F, {0, 1, 0}, SURFACE_SMOOTH, 2}};
    Orchard orchard = {.sun = {0, 0.6F, -0.8F}, .exposure = 1, .pose = {.height = 0.5F, .focal_length = 1}};
    orchard.row_spacing = 4;
    orchard.rods = rods;
    orchard.subjects = subjects;
    orchard.rod_count = orchard.subject_count = 3;
    Image image;
    Sighting seen[3];
    assert_true(image_create(&image, 64, 48, &error) && render_orchard(&orchard, &image, seen, &error));
    assert_true(seen[0].box.left == 24 && seen[0].box.right == 40 && seen[0].box.top == 0 && seen[0].share == 1);
    assert_float_equal(seen[0].box.bottom, (24 + 64 * 0.5 / 3.5), 0.5);
    assert_true(seen[1].box.left == 40 && seen[1].box.right == 44);
    assert_float_equal(seen[1].share, 0.5, 0.02);
    assert_true(seen[2].area == 0);
    const uint8_t *red = &image.pixels[(size_t)(20 * 64 + 39) * 3], *blue = red + 3;
    assert_true(red[0] > 2 * red[2] && blue[2] > 2 * blue[0]);
    free(image.pixels);
}

static bool same_file(const char *first_folder, const char *second_folder, const char *name) {
    char *first_path = path_join(first_folder, name), *second_path = path_join(second_folder, name);
    size_t first_size, second_size;
    void *first = file_read(first_path, 1 << 20, &first_size, &error);
    void *second = file_read(second_path, 1 << 20, &second_size, &error);
    assert_true(first && second);
    bool same = first_size == second_size && memcmp(first, second, first_size) == 0;
    free(first);
    free(second);
    free(first_path);
    free(second_path);
    return same;
}

static void a_scene_depends_on_the_seed_but_not_on_the_count_or_the_threads(void **state) {
    (void)state;
    SynthTotals totals;
    omp_set_num_threads(1);
    const char *first = write_orchard("first", (SynthOptions){2, 96, 5}, &totals);
    omp_set_num_threads(3);
    const char *again = write_orchard("again", (SynthOptions){3, 96, 5}, &totals);
    const char *other = write_orchard("other", (SynthOptions){2, 96, 6}, &totals);
    assert_true(same_file(first, again, "summer/orchard_00001.jpg"));
    assert_true(same_file(first, again, "summer/orchard_00001.xml"));
    assert_false(same_file(first, other, "summer/orchard_00001.xml"));
}

static void a_folder_that_holds_anything_is_left_alone(void **state) {
    (void)state;
    const char *folder = scratch_path("mine");
    assert_true(folder_create(folder, &error));
    const char *file = scratch_text("mine/.notes", "");
    Outcome outcome = RUN_ESPALIER("synth", folder);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "mine: is not empty");
    assert_false(folder_exists(scratch_path("mine/spring")));
    outcome = RUN_ESPALIER("synth", file);
    assert_contains(outcome.err, ".notes: Not a directory");
    assert_int_equal(RUN_ESPALIER("synth", "").status, 2);
    assert_int_equal(remove(file), 0);
    outcome = RUN_ESPALIER("synth", folder, "--count", "1", "--size", "64", "--json");
    assert_contains(outcome.out, "\"images\": 1,");
    assert_true(file_exists(scratch_path("mine/spring/orchard_00000.xml")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_folder_reads_as_a_data_set),
        cmocka_unit_test(the_poses_put_the_labelled_trunks_on_the_rows),
        cmocka_unit_test(only_what_is_visible_is_sighted),
        cmocka_unit_test(a_scene_depends_on_the_seed_but_not_on_the_count_or_the_threads),
        cmocka_unit_test(a_folder_that_holds_anything_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
