// Put in front of each test by `make lint` alone. It tells the analyser that a failed assertion does not return,
// which cmocka 1.1's header does not say.
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef assert_true
#undef assert_false
#undef assert_non_null
#undef fail
#define fail() __builtin_trap()
#define assert_true(condition) ((condition) ? (void)0 : fail())
#define assert_false(condition) assert_true(!(condition))
#define assert_non_null(pointer) assert_true(pointer)
