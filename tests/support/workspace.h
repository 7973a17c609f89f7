// Runs a test inside an empty temporary folder, so that it can lay files out by short relative paths.
#pragma once
#include "tests/support/scratch.h"

int workspace_enter(void **state);
int workspace_leave(void **state);

#define WORKSPACE_TEST(test) cmocka_unit_test_setup_teardown(test, workspace_enter, workspace_leave)

// A grey JPEG that is stored 96 x 64, with an EXIF orientation unless that is 1. Its stored top left 32 x 16 is white.
// No two files are identical.
void put_photo(const char *path, int orientation);
