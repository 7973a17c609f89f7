#include "tests/support/results.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

void expect_failure(Outcome outcome, int status, const char *cause) {
    assert_contains(outcome.err, cause);
    assert_int_equal(outcome.status, status);
}

json_t *result_of(Outcome outcome) {
    if (outcome.status != 0)
        fail_msg("%s", outcome.err);
    return json_loads(outcome.out, 0, NULL);
}

json_t *lines_of(Outcome outcome) {
    if (outcome.status != 0)
        fail_msg("%s", outcome.err);
    json_t *lines = json_array();
    for (const char *text = outcome.out, *end; (end = strchr(text, '\n')); text = end + 1)
        assert_int_equal(json_array_append_new(lines, json_loadb(text, (size_t)(end - text), 0, NULL)), 0);
    return lines;
}

json_t *run_for_json(const char *const *arguments) {
    static json_t *result;
    json_t *next = result_of(run_program(arguments));
    assert_non_null(next);
    json_decref(result);
    result = next;
    return result;
}

double number_in(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

double figure(const json_t *result, const char *column, const char *key) {
    return number_in(column ? json_object_get(result, column) : result, key);
}
