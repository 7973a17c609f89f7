// The short cuts that large data sets get, and what they must still find.
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/groups.h"
#include "tests/support/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { SIDE = 600 };

static Error error;

static char *noisy_jpeg(size_t *size) {
    Image image;
    assert_true(image_create(&image, SIDE, SIDE, &error));
    Random random = random_stream(0, 0);
    for (int i = 0; i < 3 * SIDE * SIDE; i++)
        image.pixels[i] = (uint8_t)random_below(&random, 256);
    assert_true(image_write(scratch_path("noise.jpg"), &image, &error));
    free(image.pixels);
    return file_read(scratch_path("noise.jpg"), SIZE_MAX - 1, size, &error);
}

static int count_faults(const char *folder) {
    Problems problems = {0};
    dataset_free(dataset_inspect(folder, &(DatasetOptions){.decode_images = true, .promptly = true}, &problems));
    int count = problems.fault_count;
    if (count)
        assert_contains(problems.items[0].text, "cut.jpg: the image is cut off");
    problems_free(&problems);
    return count;
}

static void a_large_set_is_only_decoded_where_files_lack_their_end(void **state) {
    (void)state;
    size_t size;
    char *bytes = noisy_jpeg(&size);
    scratch_text("prompt/cut.txt", "0 0.5 0.5 0.2 0.2\n");
    put_bytes(scratch_path("prompt/cut.jpg"), bytes, size / 2);
    bytes[size / 2] = '\xFF';
    bytes[size / 2 + 1] = '\xD9';
    put_bytes(scratch_path("prompt/damaged.jpg"), bytes, size);
    assert_int_equal(count_faults(scratch_path("prompt")), 2);
    for (size_t i = 0; i <= PROMPT_BYTES / size; i++) {
        char *name = text_format("prompt/%zu.jpg", i);
        assert_int_equal(link(scratch_path("noise.jpg"), scratch_path(name)), 0);
        free(name);
    }
    assert_int_equal(count_faults(scratch_path("prompt")), 1);
    free(bytes);
}

static void twins_are_files_that_agree_in_every_byte(void **state) {
    (void)state;
    const char *names[] = {"first", "other-start", "other-middle", "copy", "link-to-copy", "copy-of-other", "missing"};
    const int changed[] = {0, 1, 3000, 0, -1, 1, -1}, expected[] = {0, 1, 2, 0, 0, 1, 6};
    Sample samples[COUNT_OF(names)] = {0};
    for (int i = 0; i < COUNT_OF(names); i++) {
        char bytes[6000] = {0};
        samples[i].path = (char *)scratch_path(names[i]);
        if (changed[i] < 0)
            continue;
        bytes[changed[i]] = 1;
        put_bytes(samples[i].path, bytes, sizeof bytes);
    }
    assert_int_equal(link(samples[3].path, samples[4].path), 0);
    Dataset dataset = {.samples = samples, .sample_count = COUNT_OF(samples)};
    Subset all = subset_of_all(&dataset);
    int *firsts = groups_find(&all, &(Grouping){0}, 2);
    assert_memory_equal(firsts, expected, sizeof expected);
    free(firsts);
    free(all.indices);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_set_is_only_decoded_where_files_lack_their_end),
        cmocka_unit_test(twins_are_files_that_agree_in_every_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
