// The anchors command, on a small synthetic orchard.
#include "base/files.h"
#include "base/text.h"
#include "tests/support/results.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char *data;

static int make_data(void **state) {
    (void)state;
    data = scratch_path("orchard");
    return RUN_ESPALIER("synth", data, "--count", "8", "--size", "256").status;
}

static void the_printed_anchors_paste_into_a_cfg(void **state) {
    (void)state;
    const char *plot = scratch_path("anchors.png");
    Outcome outcome = RUN_ESPALIER("anchors", data, "--count", "3", "--size", "320", "--out", plot);
    assert_contains(outcome.out, "anchors=");
    assert_true(file_exists(plot));
    char *text = text_format("[net]\nsize=320\n[conv]\nfilters=8\n[yolo]\n%s", strstr(outcome.out, "anchors="));
    json_t *result = result_of(RUN_ESPALIER("anchors", data, "--model", scratch_text("pasted.cfg", text), "--json"));
    assert_true(
        json_equal(json_object_get(result, "anchors"), json_object_get(json_object_get(result, "before"), "anchors")));
    assert_true(figure(result, NULL, "mean_iou") == figure(result, "before", "mean_iou"));
    assert_true(figure(result, NULL, "mean_iou") > 0.5 && figure(result, NULL, "best_possible_recall") > 0.9);
    json_decref(result);
    free(text);
}

static void no_plot_goes_into_the_data_set(void **state) {
    (void)state;
    const char *inside = scratch_path("orchard/plot.png");
    Outcome outcome = RUN_ESPALIER("anchors", data, "--out", inside);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "inside the data set");
    assert_string_equal(outcome.out, "");
    assert_false(file_exists(inside));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_printed_anchors_paste_into_a_cfg),
        cmocka_unit_test(no_plot_goes_into_the_data_set),
    };
    return cmocka_run_group_tests(tests, make_data, NULL);
}
