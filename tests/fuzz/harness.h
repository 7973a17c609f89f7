// What the libFuzzer targets share. Each defines fuzz_prepare and fuzz_one.
#pragma once
#include <stdbool.h>
#include <stddef.h>

void fuzz_prepare(void);                       // once; it gives the seeds
void fuzz_one(const char *bytes, size_t size); // a zero byte follows them

// These add to the folder that $FUZZ_CORPUS names, if it is set.
void seed_bytes(const void *bytes, size_t size);
void seed_text(const char *text);
void seed_file(const char *path);

// Unlike file_write, it does not wait for the disk.
void overwrite(const char *path, const void *bytes, size_t size);

// A finding, unless the condition holds.
void expect(bool condition, const char *what);

// Such a cfg is passed over, so that its base= stays among our own files.
bool may_name_other_folders(const char *bytes, size_t size);
