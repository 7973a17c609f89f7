#pragma once
#include "base/error.h"

#include <stddef.h>

// A whole file of at most `limit` bytes, followed by a zero byte. The caller frees it.
void *file_read(const char *path, size_t limit, size_t *size, Error *error);

// The same for text, as UTF-8 without a byte-order mark. Marked UTF-16 is converted; zero bytes are refused.
char *file_read_text(const char *path, size_t limit, Error *error);

// Replaces the file in one step: a reader, or a crash, sees the old contents or the new.
bool file_write(const char *path, const void *bytes, size_t size, Error *error);
#define PARTIAL_SUFFIX ".partial" // on its name until then

// Creates the file if need be. A failure may leave part of the text behind.
bool file_append(const char *path, const char *text, Error *error);

// Waits until a file's contents, or a folder's names, are on the disk.
bool file_sync(const char *path, Error *error);

bool file_remove(const char *path, Error *error); // succeeds if there is no such file

// Whether the error is one of writing, syncing or removing a file, or of creating a folder.
bool error_is_of_writing(const Error *error);

// The same for every path that leads to one file or folder, and empty if there is none.
typedef struct {
    char text[40];
} FileIdentity;

FileIdentity file_identity(const char *path);

size_t file_size(const char *path); // 0 if there is no such file

// Reads up to `size` bytes from `offset` on, and returns how many there were: 0 after any failure.
size_t file_read_part(const char *path, size_t offset, void *bytes, size_t size);

bool file_exists(const char *path);
bool folder_exists(const char *path);
bool folder_has_file(const char *folder, const char *name);
bool folder_create(const char *path, Error *error);        // with its parents
bool folder_check_empty(const char *folder, Error *error); // fails unless it is empty or absent

// The caller frees these three.
char *path_join(const char *folder, const char *name); // an absolute name, or a folder of ".", gives the name
char *path_folder(const char *path);                   // "." if there is none
char *path_stem(const char *path);                     // without folder and extension

const char *path_name(const char *path);
