#include "tests/support/workspace.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static char *home;

int workspace_enter(void **state) {
    (void)state;
    char *folder = text_copy(scratch_path("workspace-XXXXXX"));
    char *program = realpath(program_path(), NULL); // so that it can be run from there
    if (program)
        setenv("ESPALIER", program, 1);
    free(program);
    home = getcwd(NULL, 0);
    int result = mkdtemp(folder) ? chdir(folder) : -1;
    free(folder);
    return result;
}

int workspace_leave(void **state) {
    (void)state;
    int result = chdir(home);
    free(home);
    return result;
}

void put_photo(const char *path, int orientation) {
    enum { WIDTH = 96, HEIGHT = 64, ORIENTATION_AT = 31 };
    uint8_t start[] = "\xFF\xD8\xFF\xE1\0\x22"
                      "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0";
    start[ORIENTATION_AT] = (uint8_t)orientation;
    uint8_t pixels[WIDTH * HEIGHT * 3 + IMAGE_SLACK] = {0};
    for (int i = 0; i < WIDTH * HEIGHT * 3; i++)
        pixels[i] = i / 3 % WIDTH < 32 && i / 3 / WIDTH < 16 ? 255 : 64;
    Error error;
    size_t size = 0, start_size = orientation == 1 ? 2 : sizeof start;
    const char *plain_path = scratch_path("plain-photo.jpg");
    assert_true(image_write(plain_path, &(Image){WIDTH, HEIGHT, pixels}, &error));
    uint8_t *plain = file_read(plain_path, SIZE_MAX, &size, &error), *bytes = allocate(start_size + size + 8, 1);
    static int serial;
    const uint8_t comment[8] = {0xFF, 0xFE, 0, 6, (uint8_t)serial, (uint8_t)(serial >> 8)};
    serial++;
    assert_non_null(plain);
    memcpy(mempcpy(mempcpy(bytes, start, start_size), comment, 8), plain + 2, size - 2);
    put_bytes(path, bytes, start_size + 8 + size - 2);
    free(plain);
    free(bytes);
}
