// What a command printed.
#pragma once
#include "tests/support/scratch.h"

#include <jansson.h>

void expect_failure(Outcome outcome, int status, const char *cause); // on stderr

// These fail the test unless the command succeeded.
json_t *result_of(Outcome outcome);
json_t *lines_of(Outcome outcome); // an array

// The result of running it, valid until the next call.
json_t *run_for_json(const char *const *arguments);
#define RUN_FOR_JSON(...) run_for_json((const char *const[]){__VA_ARGS__, "--json", NULL})

double number_in(const json_t *object, const char *key);

// The same, in the object at `column` unless that is NULL.
double figure(const json_t *result, const char *column, const char *key);
