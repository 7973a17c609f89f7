#include "base/memory.h"
#include "base/text.h"
#include "data/split.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Error error;

// Every twentieth image has the rare class 1. Names are not UTF-8, as on some disks.
static Dataset *make_set(int count, const char *prefix, float shift) {
    Dataset *dataset = NEW(Dataset, 1);
    *dataset = (Dataset){text_copy("set"), NEW(Sample, count), count, NEW(char *, 2), 2, NULL};
    for (int i = 0; i < count; i++) {
        Label label = {{shift, 0, 50, (float)i + 1}, .class_index = i % 20 == 0};
        dataset->samples[i] = (Sample){.path = text_format("%d.jpg", i),
                                       .name = text_format("%s\xE9%03d.jpg", prefix, i),
                                       .labels = duplicate(&label, 1, sizeof label),
                                       .label_count = 1,
                                       .split = SPLIT_NONE};
    }
    return dataset;
}

static int count_of(const Dataset *dataset, Split split, int class_index) {
    Subset subset = subset_of_split(dataset, split);
    int count = 0;
    for (int i = 0; i < subset.count; i++)
        count += dataset->samples[subset.indices[i]].labels[0].class_index == class_index;
    free(subset.indices);
    return count;
}

static char *record_of(uint64_t seed) {
    Dataset *dataset = make_set(100, "a", 0);
    char *record;
    assert_true(split_complete(dataset, seed, &record, &error));
    assert_true(count_of(dataset, SPLIT_VALIDATION, 0) == 19 && count_of(dataset, SPLIT_VALIDATION, 1) == 1);
    assert_true(count_of(dataset, SPLIT_TRAIN, 0) == 76 && count_of(dataset, SPLIT_TRAIN, 1) == 4);
    dataset_free(dataset);
    return record;
}

static void a_fifth_of_each_class_is_set_aside_by_the_seed(void **state) {
    (void)state;
    char *first = record_of(0), *again = record_of(0), *other = record_of(1);
    assert_string_equal(first, again);
    assert_string_not_equal(strstr(first, "train"), strstr(other, "train"));
    free(first);
    free(again);
    free(other);
}

static void existing_splits_are_kept(void **state) {
    (void)state;
    static const Split given[][3] = {{SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_NONE},
                                     {SPLIT_NONE, SPLIT_VALIDATION, SPLIT_NONE},
                                     {SPLIT_TRAIN, SPLIT_TRAIN, SPLIT_TEST}};
    static const int wanted[][3] = {{1, 1, 0}, {2, 1, 0}, {1, 1, 1}};
    for (int i = 0; i < COUNT_OF(given); i++) {
        Dataset *dataset = make_set(3, "a", 0);
        for (int j = 0; j < 3; j++)
            dataset->samples[j].split = given[i][j];
        char *record;
        assert_true(split_complete(dataset, 0, &record, &error));
        assert_int_equal(record == NULL, i == 0);
        for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
            assert_int_equal(count_of(dataset, split, 0) + count_of(dataset, split, 1), wanted[i][split]);
        free(record);
        dataset_free(dataset);
    }
}

static void one_image_cannot_be_split(void **state) {
    (void)state;
    Dataset *dataset = make_set(1, "a", 0);
    char *record;
    assert_false(split_complete(dataset, 0, &record, &error));
    assert_non_null(strstr(error.message, "at least 2 images"));
    dataset_free(dataset);
}

static bool restores(Dataset *dataset, const char *record) {
    bool restored = split_restore(dataset, record);
    assert_int_equal(dataset_has_split(dataset, SPLIT_NONE), !restored);
    dataset_free(dataset);
    return restored;
}

static void the_record_restores_only_its_own_data(void **state) {
    (void)state;
    Dataset *first = make_set(100, "a", 0), *grown = make_set(110, "a", 0);
    char *record;
    assert_true(split_complete(first, 5, &record, &error) && split_restore(grown, record));
    for (int i = 0; i < grown->sample_count; i++)
        assert_int_equal(grown->samples[i].split, i < 100 ? first->samples[i].split : SPLIT_TRAIN);
    assert_true(restores(make_set(95, "a", 0), record));
    assert_true(restores(make_set(100, "a", 3), record)); // labelled again
    assert_false(restores(make_set(100, "b", 0), record));
    assert_false(restores(make_set(100, "a", 0), "{"));
    for (int i = 0; i < first->sample_count; i++)
        put_text(first->samples[i].path, "another photo");
    assert_false(restores(make_set(100, "a", 3), record));
    free(record);
    dataset_free(first);
    dataset_free(grown);
}

static void the_record_holds_in_a_parent_or_a_part_of_its_folder(void **state) {
    (void)state;
    Dataset *first = make_set(100, "spring/a", 0);
    Dataset *others[] = {make_set(110, "2024/spring/a", 0), make_set(40, "a", 0), make_set(40, "spring/a", 0)};
    char *record;
    assert_true(split_complete(first, 5, &record, &error));
    for (int set = 0; set < COUNT_OF(others); set++) {
        assert_true(split_restore(others[set], record));
        for (int i = 0; i < others[set]->sample_count; i++)
            assert_int_equal(others[set]->samples[i].split, i < 100 ? first->samples[i].split : SPLIT_TRAIN);
        dataset_free(others[set]);
    }
    assert_false(restores(make_set(100, "summer/a", 3), record));
    free(record);
    dataset_free(first);
}

static void the_record_holds_when_images_are_sorted_into_folders(void **state) {
    (void)state;
    Dataset *first = make_set(100, "a", 0);
    char *record;
    assert_true(split_complete(first, 5, &record, &error));
    for (int unmoved = 0; unmoved <= 50; unmoved += 50) {
        Dataset *sorted = make_set(100, "a", 0);
        for (Sample *sample = sorted->samples + unmoved; sample < sorted->samples + 100; sample++) {
            char *name = text_format("%s/%s", (sample - sorted->samples) % 2 ? "spring" : "winter", sample->name);
            free(sample->name);
            sample->name = name;
        }
        assert_true(split_restore(sorted, record));
        for (int i = 0; i < 100; i++)
            assert_int_equal(sorted->samples[i].split, first->samples[i].split);
        dataset_free(sorted);
    }
    free(record);
    dataset_free(first);
}

static void images_that_a_model_trained_on_leave_a_later_split(void **state) {
    (void)state;
    Dataset *first = make_set(100, "images/spring/a", 0);
    char *record;
    assert_true(split_complete(first, 5, &record, &error));
    static const char *const starts[] = {"val/spring/a", "a", "val/spring/a"}; // the last is another set
    for (int set = 0; set < COUNT_OF(starts); set++) {
        Dataset *later = make_set(100, starts[set], set == 2 ? 3 : 0);
        for (int i = 0; set == 2 && i < 100; i++)
            put_text(later->samples[i].path, "another photo");
        char *merged = NULL;
        for (int round = 0; round < 2; round++) { // a model that is trained further remembers them
            for (int i = 0; i < 100; i++)
                later->samples[i].split = (Split)(i % 3);
            split_leave_out_trained(later, round ? merged : record, round ? NULL : &merged);
            for (int i = 0; i < 100; i++)
                assert_int_equal(later->samples[i].split,
                                 set < 2 && i % 3 && first->samples[i].split == SPLIT_TRAIN ? SPLIT_NONE : i % 3);
        }
        free(merged);
        dataset_free(later);
    }
    free(record);
    dataset_free(first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fifth_of_each_class_is_set_aside_by_the_seed),
        cmocka_unit_test(existing_splits_are_kept),
        cmocka_unit_test(one_image_cannot_be_split),
        WORKSPACE_TEST(images_that_a_model_trained_on_leave_a_later_split),
        WORKSPACE_TEST(the_record_holds_in_a_parent_or_a_part_of_its_folder),
        WORKSPACE_TEST(the_record_holds_when_images_are_sorted_into_folders),
        WORKSPACE_TEST(the_record_restores_only_its_own_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
