// `eval` on a file of detections, whole and by tags.
#include "tests/support/tagged.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TRUNK BOX_XML("trunk", "", 0, 32)
#define FOUND(image, category, left, score)                                                                            \
    "{\"image_id\":" #image ",\"category_id\":" #category ",\"bbox\":[" #left ",0,32,16],\"score\":" #score "}"

static void assert_scores(const json_t *subset, int labels, double map50) {
    assert_int_equal(number_in(subset, "labels"), labels);
    assert_float_equal(number_in(subset, "map50"), map50, 1e-6);
}

static void each_subset_is_scored_alone(void **state) {
    (void)state;
    const char *data = scratch_path("seasons");
    put_labelled(scratch_path("seasons/spring/front/001"), TRUNK);
    put_labelled(scratch_path("seasons/spring/back/002"), TRUNK);
    put_labelled(scratch_path("seasons/winter/back/003"), TRUNK);
    const char *results = scratch_text(
        "seasons.json", "[" FOUND(1, 1, 0, 0.9) "," FOUND("003", 1, 0, 0.6) "," FOUND("003.jpg", 1, 50, 0.8) "]");
    json_t *result = RUN_FOR_JSON("eval", results, data, "--by", "season", "--by", "light", "--protocol", "voc");
    assert_scores(result, 3, (1 + 2.0 / 3) / 3);
    assert_scores(subset_with(result, "spring"), 2, 0.5);
    assert_scores(subset_with(result, "winter"), 1, 0.5);
    assert_scores(subset_with(result, "front"), 1, 1);
    assert_scores(json_array_get(json_object_get(subset_with(result, "back"), "classes"), 0), 2, 0.25);
    assert_scores(subset_with(RUN_FOR_JSON("eval", results, data, "--by", "season,light"), "spring"), 2, 51.0 / 101);
    assert_scores(subset_with(RUN_FOR_JSON("eval", results, data, "--by", "light", "--protocol", "yolov5"), "front"), 1,
                  0.995);
    assert_contains(RUN_ESPALIER("eval", results, data, "--by", "season").out, "\nseason: winter\n");
}

// The first hidden trunk overlaps the open one enough to pass for it, and is missed all the same.
static void a_detection_counts_only_for_its_own_object(void **state) {
    (void)state;
    put_labelled(scratch_path("hidden/1"), TRUNK BOX_XML("trunk", "<occluded>1</occluded>", 4, 36)
                                               BOX_XML("trunk", "<occluded>1</occluded>", 60, 92));
    const char *results = scratch_text("hidden.json", "[" FOUND(1, 0, 0, 0.9) "," FOUND(1, 0, 60, 0.5) "]");
    json_t *result = RUN_FOR_JSON("eval", results, scratch_path("hidden"), "--by", "occluded");
    assert_scores(subset_with(result, "yes"), 2, 51.0 / 101);
    assert_scores(subset_with(result, "no"), 1, 1);
}

static const char *refusal(const char *data, const char *results) {
    Outcome outcome = RUN_ESPALIER("eval", scratch_text("refused.json", results), data);
    assert_int_equal(outcome.status, 1);
    return outcome.err;
}

static void ids_are_matched_or_refused(void **state) {
    (void)state;
    put_photo(scratch_path("coco/a.jpg"), 1);
    put_photo(scratch_path("coco/b.jpg"), 1);
    const char *coco = scratch_text(
        "coco/labels.json", "{\"images\":[{\"id\":7,\"file_name\":\"b.jpg\"},{\"id\":3,\"file_name\":\"a.jpg\"}],"
                            "\"categories\":[{\"id\":9,\"name\":\"trunk\"},{\"id\":4,\"name\":\"person\"}],"
                            "\"annotations\":[{\"image_id\":7,\"category_id\":9,\"bbox\":[0,0,32,16]}]}");
    assert_scores(RUN_FOR_JSON("eval", scratch_text("ids.json", "[" FOUND(7, 9, 0, 0.9) "]"), coco), 1, 1);
    assert_scores(RUN_FOR_JSON("eval", scratch_text("ids.json", "[" FOUND(3, 9, 0, 0.9) "]"), coco), 1, 0);
    assert_contains(refusal(coco, "[" FOUND(8, 9, 0, 0.9) "]"), "refused.json:1: the image '8' is not in");
    assert_contains(refusal(coco, "[" FOUND(7, 1, 0, 0.9) "]"), "the category_id 1 is not in");
    assert_contains(refusal(coco, "[" FOUND(7, 9, 0, 90) "]"), "a score from 0 to 1");
    assert_contains(refusal(coco, "{}"), "is not a JSON array");

    const char *voc = scratch_path("voc");
    put_labelled(scratch_path("voc/a"), TRUNK BOX_XML("person", "", 50, 82));
    assert_contains(refusal(voc, "[" FOUND(0, 0, 0, 0.9) "]"), "is named '0'");
    assert_contains(refusal(voc, "[" FOUND("a", 1, 0, 0.9) "]"), "run from 1 to 1");
    assert_scores(RUN_FOR_JSON("eval", scratch_path("refused.json"), voc, "--classes", "background,trunk"), 2, 0.5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_subset_is_scored_alone),
        cmocka_unit_test(a_detection_counts_only_for_its_own_object),
        cmocka_unit_test(ids_are_matched_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
