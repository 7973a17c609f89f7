#include "tests/support/results.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

json_t *result_of(Outcome outcome) {
    if (outcome.status != 0)
        fail_msg("%s", outcome.err);
    return json_loads(outcome.out, 0, NULL);
}

double figure(const json_t *result, const char *column, const char *key) {
    const json_t *value = json_object_get(column ? json_object_get(result, column) : result, key);
    assert_true(json_is_number(value));
    return json_number_value(value);
}
