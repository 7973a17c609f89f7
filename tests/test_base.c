#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/graph/tensor.h"
#include "tests/support/scratch.h"
#include "tests/support/workspace.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void assert_and_free(char *text, const char *expected) {
    assert_non_null(text);
    assert_string_equal(text, expected);
    free(text);
}

static void errors_gain_context_and_never_overflow(void **state) {
    (void)state;
    Error error;
    assert_false(FAIL(&error, "has %d", 3));
    error_prefix(&error, "%s:%d", "a.cfg", 7);
    assert_string_equal(error.message, "a.cfg:7: has 3");
    error_prefix(&error, "%5000s", "far");
    assert_true(strlen(error.message) < sizeof error.message);
}

static void arrays_grow(void **state) {
    (void)state;
    int *items = NULL, count = 0;
    for (int i = 0; i < 1000; i++)
        APPEND(items, count, i * i);
    for (int i = 0; i < 1000; i++)
        assert_int_equal(items[i], i * i);
    free(items);
}

static void text_is_cut_into_lines_and_numbers(void **state) {
    (void)state;
    char text[] = " a \r\n\nb\rc", *rest = text;
    static const char *const lines[] = {"a", "", "b", "c"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(text_trim(text_next_line(&rest)), lines[i]);
    assert_null(text_next_line(&rest));

    double number;
    assert_true(text_to_number("-2.5e1", &number) && number == -25);
    static const char *const others[] = {"", "1,5", "3px", "nan", "inf", "1e999"};
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_false(text_to_number(others[i], &number));
}

static void words_are_matched(void **state) {
    (void)state;
    static const char *const keys[] = {"size", "stride", "filters"};
    assert_string_equal(text_nearest("STRIDES", keys, 3), "stride");
    assert_string_equal(text_nearest("fliter", keys, 3), "filters");
    assert_null(text_nearest("size", keys, 0));
    assert_true(text_ends_with("a.JPG", ".jpg") && !text_ends_with("pg", ".jpg"));
    assert_true(text_starts_with("stage8", "stage") && !text_starts_with("st", "stage"));
}

static void paths_are_taken_apart(void **state) {
    (void)state;
    assert_and_free(path_join("a/", "b"), "a/b");
    assert_and_free(path_join("a", "/b"), "/b");
    assert_and_free(path_join(".", "b"), "b");
    assert_and_free(path_folder("a/b/c.png"), "a/b");
    assert_and_free(path_folder("/c.png"), "/");
    assert_and_free(path_folder("c.png"), ".");
    assert_and_free(path_stem("a.b/c.d.png"), "c.d");
    assert_and_free(path_stem("a/.hidden"), ".hidden");
}

static void files_are_replaced_whole_or_not_at_all(void **state) {
    (void)state;
    Error error;
    size_t size;
    assert_true(folder_create("a/b/", &error) && folder_exists("a/b") && !file_exists("a/b"));
    assert_true(file_write("a/f", "first", 5, &error) && file_write("a/f", "two", 3, &error));
    assert_false(file_exists("a/f.partial"));
    assert_true(folder_create("a/f.partial", &error));
    assert_false(file_write("a/f", "three", 5, &error));
    assert_contains(error.message, "a/f: cannot be written");
    assert_and_free(file_read("a/f", 3, &size, &error), "two");

    assert_null(file_read("a/f", 2, &size, &error));
    assert_contains(error.message, "over the limit of 2");
    assert_null(file_read("a/b", 9, &size, &error));
    assert_contains(error.message, "a/b: is a folder");
    assert_false(folder_create("a/f/c", &error));
    assert_contains(error.message, "a/f: cannot create");
}

static void marked_text_becomes_plain_utf8(void **state) {
    (void)state;
    Error error;
    put_bytes("utf8", "\xEF\xBB\xBFx\xC3\xA9", 6);
    put_bytes("little", "\xFF\xFEx\0\xE9\0", 6);
    put_bytes("big", "\xFE\xFF\0x\0\xE9", 6);
    put_bytes("binary", "x\0y", 3);
    assert_and_free(file_read_text("utf8", 9, &error), "x\xC3\xA9");
    assert_and_free(file_read_text("little", 9, &error), "x\xC3\xA9");
    assert_and_free(file_read_text("big", 9, &error), "x\xC3\xA9");
    assert_null(file_read_text("binary", 9, &error));
    assert_contains(error.message, "binary: is not UTF-8");
}

static void random_numbers_are_seeded_and_well_spread(void **state) {
    (void)state;
    Random zero = {0}, random = random_stream(1, 2), same = random_stream(1, 2), swapped = random_stream(2, 1);
    assert_true(random_bits(&zero) == 0xE220A8397B1DCDAFU); // SplitMix64's first output
    assert_true(random.state == same.state && random.state != swapped.state);
    enum { DRAWS = 60000 };
    double uniform = 0, normal = 0, squares = 0;
    int orders[9] = {0};
    for (int i = 0; i < DRAWS; i++) {
        double value = random_normal(&random);
        int items[] = {0, 1, 2};
        normal += value / DRAWS;
        squares += value * value / DRAWS;
        uniform += random_uniform(&random, 2, 4) / DRAWS;
        random_shuffle(&random, items, 3);
        orders[3 * items[0] + items[1]]++;
    }
    assert_true(fabs(uniform - 3) < 0.01 && fabs(normal) < 0.02 && fabs(squares - 1) < 0.03);
    for (int i = 0; i < 9; i++)
        assert_true(i % 4 ? abs(orders[i] - DRAWS / 6) < 400 : orders[i] == 0);
}

static double rounded(Type type, double value) {
    uint16_t bits;
    type_store(type, &bits, 0, value);
    return type_load(type, &bits, 0);
}

static void short_types_round_to_nearest_even(void **state) {
    (void)state;
    assert_true(rounded(TYPE_BF16, 257) == 256 && rounded(TYPE_BF16, 259) == 260 && rounded(TYPE_BF16, -257.5) == -258);
    assert_true(rounded(TYPE_F16, 2049) == 2048 && rounded(TYPE_F16, 2051) == 2052 && isinf(rounded(TYPE_F16, 1e5)));
    static const double halves[] = {0, 0x1p-24, -0x3FFp-24, 0x1p-14, -1.5, 0x7FFp-10, 65504, -INFINITY};
    for (int i = 0; i < COUNT_OF(halves); i++)
        assert_true(rounded(TYPE_F16, halves[i]) == halves[i]);
    assert_true(isnan(rounded(TYPE_BF16, NAN)) && isinf(rounded(TYPE_BF16, INFINITY)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_gain_context_and_never_overflow),
        cmocka_unit_test(arrays_grow),
        cmocka_unit_test(text_is_cut_into_lines_and_numbers),
        cmocka_unit_test(words_are_matched),
        cmocka_unit_test(paths_are_taken_apart),
        WORKSPACE_TEST(files_are_replaced_whole_or_not_at_all),
        WORKSPACE_TEST(marked_text_becomes_plain_utf8),
        cmocka_unit_test(random_numbers_are_seeded_and_well_spread),
        cmocka_unit_test(short_types_round_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
