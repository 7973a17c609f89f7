#include "tests/fuzz/harness.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void expect(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "not as expected: %s\n", what);
    abort();
}

void overwrite(const char *path, const void *bytes, size_t size) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    expect(file >= 0 && write(file, bytes, size) == (ssize_t)size && !ftruncate(file, (off_t)size) && !close(file),
           path);
}

void seed_bytes(const void *bytes, size_t size) {
    static int count;
    const char *folder = getenv("FUZZ_CORPUS");
    if (!folder)
        return;
    char *path = text_format("%s/seed-%d", folder, count++);
    overwrite(path, bytes, size);
    free(path);
}

void seed_text(const char *text) {
    seed_bytes(text, strlen(text));
}

void seed_file(const char *path) {
    if (!getenv("FUZZ_CORPUS"))
        return;
    Error error;
    size_t size;
    char *bytes = file_read(path, 1 << 20, &size, &error);
    expect(bytes, error.message);
    seed_bytes(bytes, size);
    free(bytes);
}

static void discard(const char *line, void *context) {
    (void)line, (void)context;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    log_set_listener(discard, NULL);
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *copy = memcpy(NEW(char, size + 1), bytes, size);
    fuzz_one(copy, size);
    free(copy);
    return 0;
}

bool may_name_other_folders(const char *bytes, size_t size) {
    return memchr(bytes, '/', size) != NULL;
}
