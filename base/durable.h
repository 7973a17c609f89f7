// What a long job needs, beyond file_write, to outlast a power cut or a full disk.
#pragma once
#include "base/error.h"

// What file_write adds to the name of a file until it is whole.
#define PARTIAL_SUFFIX ".partial"

// Creates the file if need be. A failure may leave part of the text behind.
bool file_append(const char *path, const char *text, Error *error);

// Waits until a file's contents, or a folder's names, are on the disk.
bool file_sync(const char *path, Error *error);

bool file_remove(const char *path, Error *error); // succeeds if there is no such file

// Whether the error is one of writing, syncing or removing a file, or of creating a folder.
bool error_is_of_writing(const Error *error);
