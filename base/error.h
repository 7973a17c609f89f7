#pragma once
#include <stdbool.h>

// A function that can fail takes an Error last, and returns false or NULL after filling it.
// A message reads "file:line: cause; remedy".
typedef struct {
    char message[2048];
} Error;

void error_set(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Puts "context: " in front of the message.
void error_prefix(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Macros, so that analysers see the result.
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
#define FAIL_NULL(error, ...) (error_set(error, __VA_ARGS__), NULL)
