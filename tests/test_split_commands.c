#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/groups.h"
#include "tests/support/scratch.h"
#include "tests/support/tagged.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define TRUNK BOX_XML("trunk &amp; fork", "", 0, 32)

static Error error;

static void names_show_what_belongs_together(void **state) {
    (void)state;
    static const struct {
        const char *first, *second;
        bool together;
    } cases[] = {
        {"IMGP9329_0.jpg", "IMGP9329_14.jpg", true},
        {"IMG_2019_0_640.jpg", "IMG_2019.jpg", true},
        {"train/DJI_0042_r0_c1.png", "val/DJI_0042_r2_c0.png", true},
        {"tree_tile1.jpg", "tree_tile_2.jpg", true},
        {"clip3_000017.jpg", "clip3_000950.jpg", true},
        {"walk/frame_001.jpg", "walk/frame_002.jpg", true},
        {"20210501_123456_1.jpg", "20210501_123456_2.jpg", true},
        {"a_jpg.rf.12ab.jpg", "a_jpg.rf.99fe.jpg", true},
        {"IMG_7_3_colour2.jpg", "IMG_7_4.jpg", true},
        {"IMG_0001 - Copy.jpg", "IMG_0001.jpg", true},
        {"IMG_0001.jpg", "IMG_0002.jpg", false},
        {"IMG_0001_1.jpg", "IMG_0002_1.jpg", false},
        {"IMG_20210501_123456.jpg", "IMG_20210501_123519.jpg", false},
        {"IMG-20210501-WA0001.jpg", "IMG-20210501-WA0002.jpg", false},
        {"2021-05-01 12.30.45.jpg", "2021-05-01 12.30.59.jpg", false},
        {"2007_000032.jpg", "2007_000033.jpg", false},
        {"apple (1).jpg", "apple (2).jpg", false},
        {"clip1_frame1.jpg", "clip2_frame1.jpg", false},
        {"walk/frame_001.jpg", "ride/frame_001.jpg", false},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *first = group_name(cases[i].first), *second = group_name(cases[i].second);
        if ((strcmp(first, second) == 0) != cases[i].together)
            fail_msg("%s is of %s, and %s of %s", cases[i].first, first, cases[i].second, second);
        free(first);
        free(second);
    }
}

// Twelve photos of two tiles each; the first six are of spring, and every other one is back-lit.
static const char *tiles(void) {
    const char *folder = scratch_path("tiles");
    if (folder_exists(folder))
        return folder;
    char sheet[2000] = "file,light,clip,note\n", name[512];
    for (int i = 0; i < 24; i++) {
        snprintf(name, sizeof name, "%s/%s/P%02d_%d", folder, i < 12 ? "spring" : "winter", i / 2, i % 2);
        put_labelled(name, TRUNK);
        snprintf(strchr(sheet, 0), 64, "%s,%s,%d,\"=1,2\"\n", path_name(name), i / 2 % 2 ? "back" : "front", i % 3);
    }
    put_text(scratch_path("tiles/notes.csv"), sheet);
    return folder;
}

static void assert_tiles_together(const Dataset *dataset) {
    for (const Sample *a = dataset->samples; a < dataset->samples + dataset->sample_count; a++)
        for (const Sample *b = dataset->samples; b < a; b++)
            assert_true(strncmp(path_name(a->name), path_name(b->name), 3) != 0 || a->split == b->split);
}

static void split_is_even_and_keeps_groups_and_tags(void **state) {
    (void)state;
    const char *out = scratch_path("split");
    json_t *result = RUN_FOR_JSON("split", tiles(), "--out", out);
    static const char *const values[] = {"spring", "winter", "front", "back"};
    for (int i = 0; i < COUNT_OF(values); i++)
        assert_true(number_in(subset_with(result, values[i]), "train") == 8 &&
                    number_in(subset_with(result, values[i]), "test") == 2);
    Dataset *dataset = dataset_open(out, NULL, &error);
    assert_non_null(dataset);
    assert_int_equal(dataset->sample_count, 24);
    assert_string_equal(dataset->class_names[0], "trunk & fork");
    assert_tiles_together(dataset);
    Tags tags = {0};
    assert_true(tags_read(dataset, NULL, (const char *[]){"light,note,season"}, 1, &tags, &error));
    for (int i = 0; i < 24; i++)
        assert_int_equal(tags.items[0].of_sample[i], path_name(dataset->samples[i].name)[2] % 2);
    assert_string_equal(tags.items[1].values[0], "=1,2");
    char *sheet = file_read_text(scratch_path("split/tags.csv"), 9999, &error);
    assert_contains(sheet, ",\"'=1,2\"\n");
    free(sheet);
    tags_free(&tags);
    dataset_free(dataset);

    result = RUN_FOR_JSON("split", tiles(), "--out", scratch_path("clips"), "--group", "clip", "--ratio", "2:1");
    assert_true(number_in(result, "groups") == 3 && number_in(result, "val") == 8 && number_in(result, "test") == 0);
    assert_contains(RUN_ESPALIER("split", tiles(), "--out", out).err, "is not empty");
    assert_contains(RUN_ESPALIER("split", tiles(), "--out", scratch_path("tiles/in")).err, "inside the data set");
    assert_contains(RUN_ESPALIER("split", tiles(), "--out", out, "--group", "season").err,
                    "2 groups to share between 3");
    assert_int_equal(RUN_ESPALIER("split", tiles(), "--out", out, "--ratio", "4").status, 2);
}

static Dataset *split_for_training(const char *folder, uint64_t seed) {
    Dataset *dataset = dataset_open(folder, NULL, &error);
    char *record;
    assert_true(split_complete(dataset, seed, &record, &error));
    assert_true(dataset_has_split(dataset, SPLIT_TRAIN) && dataset_has_split(dataset, SPLIT_VALIDATION));
    free(record);
    return dataset;
}

static void training_keeps_tiles_and_twins_together(void **state) {
    (void)state;
    put_labelled(scratch_path("twins/a"), TRUNK);
    put_labelled(scratch_path("twins/b"), TRUNK);
    put_labelled(scratch_path("twins/c"), TRUNK);
    assert_int_equal(link(scratch_path("twins/a.jpg"), scratch_path("twins/d.jpg")), 0);
    for (int seed = 0; seed < 8; seed++) {
        Dataset *tiled = split_for_training(tiles(), seed), *twins = split_for_training(scratch_path("twins"), seed);
        assert_tiles_together(tiled);
        assert_int_equal(twins->samples[0].split, twins->samples[3].split);
        dataset_free(tiled);
        dataset_free(twins);
    }
    put_text(scratch_path("twins/train.txt"), "b\nd\n");
    put_text(scratch_path("twins/val.txt"), "a\nc\n");
    assert_contains(RUN_ESPALIER("check", scratch_path("twins")).err, "a.jpg: is in val, and is identical to");
    assert_contains(RUN_ESPALIER("split", scratch_path("twins"), "--out", scratch_path("apart")).err,
                    "is identical to");
    assert_null(strstr(RUN_ESPALIER("check", scratch_path("apart")).err, "identical"));
}

static void one_clip_is_split_in_runs(void **state) {
    (void)state;
    for (int i = 0; i < 40; i++) {
        char *stem = text_format("%s/clip1_%02d", scratch_path("clip"), i);
        put_labelled(stem, TRUNK);
        free(stem);
    }
    Dataset *dataset = split_for_training(scratch_path("clip"), 0);
    for (int i = 0; i < 40; i += 2)
        assert_int_equal(dataset->samples[i].split, dataset->samples[i + 1].split);
    dataset_free(dataset);
}

// The photo's patch is far brighter than the rest of it and than the fill, whatever the gains.
static void assert_box_is_on_the_patch(const Sample *sample) {
    Image image;
    assert_true(image_read(sample->path, &image, &error));
    Box bright = {96, 64, 0, 0}, box = sample->labels[0].box;
    int peak = 0;
    for (int i = 0; i < 96 * 64; i++)
        peak = GREATER(peak, image.pixels[3 * i + 1]);
    for (int y = 0; y < 64; y++)
        for (int x = 0; x < 96; x++)
            if (image.pixels[3 * (96 * y + x) + 1] > peak * 3 / 4)
                bright = (Box){LESSER(bright.left, x), LESSER(bright.top, y), GREATER(bright.right, x + 1),
                               GREATER(bright.bottom, y + 1)};
    assert_float_equal(bright.left, box.left, 3);
    assert_float_equal(bright.top, box.top, 3);
    assert_float_equal(bright.right, box.right, 3);
    assert_float_equal(bright.bottom, box.bottom, 3);
    free(image.pixels);
}

static void augment_enlarges_only_training(void **state) {
    (void)state;
    const char *out = scratch_path("larger");
    json_t *result = RUN_FOR_JSON("augment", tiles(), "--out", out, "--count", "80");
    assert_true(number_in(result, "original") == 20 && number_in(result, "val") == 4 &&
                number_in(result, "mixed") == 20);
    Dataset *dataset = dataset_open(out, NULL, &error);
    assert_non_null(dataset);
    assert_int_equal(dataset->sample_count, 84);
    assert_tiles_together(dataset);
    Tags tags = {0};
    assert_true(tags_read(dataset, NULL, (const char *[]){"light"}, 1, &tags, &error));
    int labelled = 0, mirrored = 0;
    for (int i = 0; i < 84; i++) {
        const Sample *sample = &dataset->samples[i];
        assert_true(sample->width == 96 && sample->height == 64);
        assert_true(sample->split == SPLIT_TRAIN || strlen(path_name(sample->name)) == strlen("P00_0.jpg"));
        assert_int_equal(tags.items[0].of_sample[i], path_name(sample->name)[2] % 2);
        if (sample->label_count)
            assert_box_is_on_the_patch(sample);
        labelled += sample->label_count;
        mirrored += sample->label_count && sample->labels[0].box.left > 48;
    }
    assert_true(labelled > 76 && mirrored > 10);
    tags_free(&tags);
    dataset_free(dataset);
    assert_contains(RUN_ESPALIER("augment", tiles(), "--out", scratch_path("few"), "--count", "20").err,
                    "already has 20");
}

// Every copy in a split is in training, beside its original. Returns their number.
static int count_trained_copies(const Dataset *dataset) {
    int copies = 0;
    for (const Sample *copy = dataset->samples; copy < dataset->samples + dataset->sample_count; copy++) {
        const char *name = path_name(copy->name);
        if (strlen(name) == strlen("P00_0.jpg") || copy->split == SPLIT_NONE)
            continue;
        copies++;
        int originals = 0;
        for (const Sample *other = dataset->samples; other < dataset->samples + dataset->sample_count; other++)
            originals += other->split == SPLIT_TRAIN && !strncmp(path_name(other->name), name, 5) &&
                         !strcmp(path_name(other->name) + 5, ".jpg");
        assert_true(copy->split == SPLIT_TRAIN && originals == 1);
    }
    return copies;
}

static void copies_are_never_held_out_nor_trained_on_without_their_original(void **state) {
    (void)state;
    const char *twice = scratch_path("twice"), *out = scratch_path("again");
    RUN_FOR_JSON("augment", tiles(), "--out", scratch_path("once"), "--count", "60");
    RUN_FOR_JSON("augment", scratch_path("once"), "--out", twice, "--count", "120");
    json_t *result = RUN_FOR_JSON("split", twice, "--out", out, "--group", "none");
    assert_true(number_in(result, "val") == 4 && number_in(result, "test") == 4);
    Dataset *dataset = dataset_open(out, NULL, &error);
    assert_int_equal(count_trained_copies(dataset), number_in(result, "train") - 16);
    assert_true(number_in(result, "train") >= 16 + 12 * 5);
    dataset_free(dataset);

    // Training's own split, and then as a later run restores it.
    char *record = NULL;
    for (int run = 0; run < 2; run++) {
        dataset = dataset_open(scratch_path("twice/train"), NULL, &error);
        assert_true(record ? split_restore(dataset, record) : split_complete(dataset, 0, &record, &error));
        assert_int_equal(split_count(dataset, SPLIT_VALIDATION), 4);
        assert_int_equal(count_trained_copies(dataset), 16 * 5);
        dataset_free(dataset);
    }
    free(record);
}

static void copies_of_namesakes_keep_to_their_own_original(void **state) {
    (void)state;
    put_labelled(scratch_path("alike/train/a"), TRUNK);
    put_labelled(scratch_path("alike/train/images/a"), BOX_XML("other", "", 0, 32));
    put_labelled(scratch_path("alike/val/b"), TRUNK);
    RUN_FOR_JSON("augment", scratch_path("alike"), "--out", scratch_path("named"), "--count", "8", "--scale", "0");
    Dataset *dataset = dataset_open(scratch_path("named"), NULL, &error);
    assert_int_equal(dataset->sample_count, 9);
    for (const Sample *sample = dataset->samples; sample < dataset->samples + 8; sample++) {
        assert_int_equal(sample->label_count, 1);
        assert_int_equal(sample->labels->class_index, !text_starts_with(sample->name, "train/a-1b"));
    }
    dataset_free(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_show_what_belongs_together),
        cmocka_unit_test(split_is_even_and_keeps_groups_and_tags),
        cmocka_unit_test(training_keeps_tiles_and_twins_together),
        cmocka_unit_test(one_clip_is_split_in_runs),
        cmocka_unit_test(augment_enlarges_only_training),
        cmocka_unit_test(copies_are_never_held_out_nor_trained_on_without_their_original),
        cmocka_unit_test(copies_of_namesakes_keep_to_their_own_original),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
