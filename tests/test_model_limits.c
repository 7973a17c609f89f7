#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "tests/support/scratch.h"
#include "tests/support/torch_writer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Error error;

static void assert_refused(const char *path, const char *cause) {
    assert_null(model_read(path, &error));
    assert_contains(error.message, cause);
}

// Python's pickle.loads would make the folder.
static void a_pt_runs_nothing(void **state) {
    (void)state;
    const char *path = scratch_path("calls.pt"), *folder = scratch_path("made-by-the-pickle");
    char *pickle = text_format("\x80\2cos\nmkdir\nX%c...%s\x85R.", 1, folder);
    size_t size = strlen(pickle);
    uint32_t length = (uint32_t)strlen(folder);
    memcpy(strchr(pickle, 'X') + 1, &length, sizeof length);
    zip_put(path, "calls/data.pkl", pickle, size);
    free(pickle);
    assert_refused(path, "YOLOv5");
    assert_false(folder_exists(folder));
}

static void a_zip_that_expands_too_far_is_not_unpacked(void **state) {
    (void)state;
    enum { UNPACKED_SIZE_FIELD = 24 }; // in an entry of the directory
    const char *path = scratch_path("expands.pt");
    zip_put(path, "best/data/0", "weights", 7);
    zip_put(path, "best/data.pkl", "\x80\2N.", 4);
    size_t size;
    char *bytes = file_read(path, 1 << 20, &size, &error);
    memcpy((char *)memmem(bytes, size, "PK\1\2", 4) + UNPACKED_SIZE_FIELD, &(uint32_t){900 << 20}, sizeof(uint32_t));
    put_bytes(path, bytes, size);
    free(bytes);
    assert_refused(path, "for a file of its size");
}

// The files are sparse.
static void oversized_safetensors_are_refused_unread(void **state) {
    (void)state;
    const char *path = scratch_path("large.safetensors");
    put_bytes(path, "\0\0\0\0\x19\0\0\0{}", 10);
    assert_int_equal(truncate(path, (off_t)3 << 30), 0);
    assert_refused(path, "its header claims to be over the limit");
    put_bytes(path, "\2\0\0\0\0\0\0\0{}", 10);
    assert_int_equal(truncate(path, (off_t)5 << 30), 0);
    assert_refused(path, "over the limit of 4294967296");
}

static void a_cfg_has_a_limit_on_all_its_keys(void **state) {
    (void)state;
    enum { SECTIONS = 200, KEYS = 100 };
    char *text = NEW(char, SECTIONS *KEYS * 16), *end = text;
    for (int i = 0; i < SECTIONS * KEYS; i++)
        end += snprintf(end, 16, "%sk%d=1\n", i % KEYS ? "" : "[conv]\n", i % KEYS);
    assert_null(cfg_parse(text, "keys.cfg", &error));
    assert_contains(error.message, "keys.cfg:16549: a section may have at most 4096 keys, and a cfg 16384");
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cfg_has_a_limit_on_all_its_keys),
        cmocka_unit_test(a_pt_runs_nothing),
        cmocka_unit_test(a_zip_that_expands_too_far_is_not_unpacked),
        cmocka_unit_test(oversized_safetensors_are_refused_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
