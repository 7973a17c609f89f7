// What a command printed with --json.
#pragma once
#include "tests/support/scratch.h"

#include <jansson.h>

json_t *result_of(Outcome outcome); // fails the test unless the command succeeded

// The number at `key`, in the object at `column` unless that is NULL.
double figure(const json_t *result, const char *column, const char *key);
