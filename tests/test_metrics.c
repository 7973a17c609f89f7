// Every expected value here was worked out by hand, as its comment shows.
#include "base/memory.h"
#include "infer/metrics.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_near(value, expected) assert_float_equal(value, expected, 1e-6)
#define SCORE(protocol, detections, labels)                                                                            \
    score_image(protocol, detections, COUNT_OF(detections), labels, COUNT_OF(labels))

// Squares of side 100 that do not touch.
static Box place(int index) {
    return (Box){200.0F * index, 0, 200.0F * index + 100, 100};
}

static Scores finish(Tally *tally) {
    Evaluation evaluation = tally_evaluate(tally);
    free(evaluation.classes);
    tally_free(tally);
    return evaluation.all;
}

static Scores score_image(Protocol protocol, const Detection *detections, int count, const Label *labels,
                          int label_count) {
    Tally *tally = tally_create(protocol, 3);
    tally_add(tally, detections, count, labels, label_count);
    return finish(tally);
}

static void perfect_detections(void **state) {
    (void)state;
    Label labels[] = {{.box = place(0)}, {.box = place(1)}};
    Detection detections[] = {{place(0), 0.9F, 0}, {place(1), 0.8F, 0}};
    assert_near(SCORE(PROTOCOL_COCO, detections, labels).map50_95, 1);
    assert_near(SCORE(PROTOCOL_VOC, detections, labels).map50_95, 1);
    Scores scores = SCORE(PROTOCOL_YOLOV5, detections, labels);
    assert_near(scores.map50_95, 0.995);
    assert_near(scores.precision, 1);
    assert_near(scores.recall, 1);
    assert_near(scores.f1, 1);
}

// Hit, miss, hit, miss on four labels: precision 1 up to recall 0.25, 2/3 up to 0.5, and 1/2 at the end.
static void each_protocol_integrates_in_its_own_way(void **state) {
    (void)state;
    Label labels[] = {{.box = place(0)}, {.box = place(1)}, {.box = place(2)}, {.box = place(3)}};
    Detection detections[] = {{place(0), 0.9F, 0}, {place(8), 0.8F, 0}, {place(1), 0.7F, 0}, {place(9), 0.6F, 0}};
    assert_near(SCORE(PROTOCOL_COCO, detections, labels).map50, (26 + 25 * 2.0 / 3) / 101);
    assert_near(SCORE(PROTOCOL_VOC, detections, labels).map50, (1 + 2.0 / 3) / 4);
    // Samples 0 to 24 are 1 (the first counts half), 25 to 49 are 2/3, and the ramp sums to 0.50 + 0.49 + ... = 12.75.
    assert_near(SCORE(PROTOCOL_YOLOV5, detections, labels).map50, (24.5 + 25 * 2.0 / 3 + 12.75) / 100);
}

static void overlap_decides_the_thresholds_passed(void **state) {
    (void)state;
    Label labels[] = {{.box = place(0)}};
    Detection most[] = {{{0, 0, 100, 72}, 0.9F, 0}}, half[] = {{{0, 0, 100, 50}, 0.9F, 0}};
    assert_near(SCORE(PROTOCOL_COCO, most, labels).map50_95, 0.5); // 0.50 to 0.70
    assert_near(SCORE(PROTOCOL_COCO, half, labels).map50_95, 0.1); // exactly on the first
}

// IoU is 4/9 between edges, and 5/10 in whole pixels.
static void voc_counts_inclusive_pixels(void **state) {
    (void)state;
    Label labels[] = {{.box = {0, 0, 9, 9}}};
    Detection detections[] = {{{0, 0, 9, 4}, 0.9F, 0}};
    assert_near(SCORE(PROTOCOL_VOC, detections, labels).map50, 1);
    assert_near(SCORE(PROTOCOL_COCO, detections, labels).map50, 0);
    assert_near(SCORE(PROTOCOL_YOLOV5, detections, labels).map50, 0);
}

// Both detections fit the first label best, and the second label well enough.
static void only_coco_falls_back_on_a_free_label(void **state) {
    (void)state;
    Label labels[] = {{.box = {0, 0, 100, 100}}, {.box = {20, 0, 120, 100}}};
    Detection detections[] = {{{0, 0, 100, 100}, 0.9F, 0}, {{5, 0, 105, 100}, 0.8F, 0}};
    assert_near(SCORE(PROTOCOL_COCO, detections, labels).map50, 1);
    assert_near(SCORE(PROTOCOL_VOC, detections, labels).map50, 0.5);
    assert_near(SCORE(PROTOCOL_YOLOV5, detections, labels).map50, (49.5 + 12.75) / 100);
}

static void crowds_and_difficult_objects_are_neither_misses_nor_false_alarms(void **state) {
    (void)state;
    Label labels[] = {{.box = place(0)},
                      {.box = place(1), .difficult = true},
                      {.box = place(2), .difficult = true},
                      {.box = place(3), .crowd = true}};
    Detection detections[] = {{place(1), 0.9F, 0},
                              {place(1), 0.8F, 0},
                              {{600, 0, 610, 10}, 0.7F, 0},
                              {{650, 0, 660, 10}, 0.6F, 0},
                              {place(0), 0.5F, 0}};
    // A small box inside a difficult object has not found it.
    Detection stray[] = {{{200, 0, 210, 10}, 0.9F, 0}, {place(0), 0.5F, 0}};
    for (Protocol protocol = PROTOCOL_COCO; protocol <= PROTOCOL_VOC; protocol++) {
        double perfect = protocol == PROTOCOL_YOLOV5 ? 0.995 : 1;
        Scores scores = SCORE(protocol, detections, labels);
        assert_int_equal(scores.label_count, 1);
        assert_near(scores.map50_95, perfect);
        assert_near(scores.f1, 1);
        assert_near(SCORE(protocol, stray, labels).map50, perfect / 2);
    }
}

static void a_label_inside_a_crowd_is_still_found(void **state) {
    (void)state;
    Label labels[] = {{.box = {0, 0, 500, 500}, .crowd = true}, {.box = place(0)}};
    Detection detections[] = {{{0, 0, 100, 80}, 0.9F, 0}};
    assert_near(SCORE(PROTOCOL_COCO, detections, labels).map50, 1);
    assert_near(SCORE(PROTOCOL_VOC, detections, labels).map50, 1);
}

static void coco_keeps_a_hundred_detections_for_each_class(void **state) {
    (void)state;
    Label labels[] = {{.box = place(0)}, {.box = place(1), .class_index = 1}};
    Detection detections[102];
    for (int i = 0; i < 100; i++)
        detections[i] = (Detection){place(5), 0.9F, 0};
    detections[100] = (Detection){place(0), 0.5F, 0};
    detections[101] = (Detection){place(1), 0.4F, 1};
    assert_near(SCORE(PROTOCOL_COCO, detections, labels).map50, (0 + 1) / 2.0);
    assert_near(SCORE(PROTOCOL_VOC, detections, labels).map50, (1 / 101.0 + 1) / 2);
}

static void classes_are_scored_apart_and_those_without_labels_left_out(void **state) {
    (void)state;
    Label labels[] = {{.box = place(0)}, {.box = place(1), .class_index = 1}};
    Detection detections[] = {{place(1), 0.9F, 2}, {place(0), 0.8F, 0}};
    Tally *tally = tally_create(PROTOCOL_COCO, 3);
    tally_add(tally, detections, 2, labels, 2);
    Evaluation evaluation = tally_evaluate(tally);
    assert_near(evaluation.classes[0].map50, 1);
    assert_near(evaluation.classes[1].map50, 0);
    assert_near(evaluation.classes[1].precision, 0);
    assert_int_equal(evaluation.classes[2].label_count, 0);
    assert_near(evaluation.all.map50, 0.5);
    assert_near(evaluation.all.f1, 0.5);
    free(evaluation.classes);
    tally_free(tally);
}

static void images_are_ranked_together_and_ties_keep_their_order(void **state) {
    (void)state;
    const float scores[][2] = {{0.5F, 0.5F}, {0.5F, 0.50001F}}, expected[] = {0.5F, 1};
    for (int i = 0; i < 2; i++) {
        Tally *tally = tally_create(PROTOCOL_VOC, 1);
        tally_add(tally, &(Detection){place(0), scores[i][0], 0}, 1, NULL, 0);
        tally_add(tally, &(Detection){place(0), scores[i][1], 0}, 1, &(Label){.box = place(0)}, 1);
        assert_near(finish(tally).map50, expected[i]);
    }
}

// Of ten labels, five are found at 0.9. Precision falls from 1 to 5/6 on the way to a false alarm at 0.3, so the best
// window of 101 confidences is the one that ends just under 0.9.
static void precision_and_recall_are_read_where_smoothed_f1_peaks(void **state) {
    (void)state;
    Label labels[10];
    Detection detections[6];
    for (int i = 0; i < 10; i++)
        labels[i] = (Label){.box = place(i)};
    for (int i = 0; i < 5; i++)
        detections[i] = (Detection){place(i), 0.9F, 0};
    detections[5] = (Detection){place(20), 0.3F, 0};
    Tally *tally = tally_create(PROTOCOL_COCO, 1);
    tally_add(tally, detections, 6, labels, 10);
    Evaluation evaluation = tally_evaluate(tally);
    double confidence = 849.0 / 999, precision = 1 - (0.9 - confidence) / 0.6 / 6;
    assert_near(evaluation.confidence, confidence);
    assert_near(evaluation.all.precision, precision);
    assert_near(evaluation.all.recall, 0.5);
    assert_near(evaluation.all.f1, precision / (precision + 0.5));
    free(evaluation.classes);
    tally_free(tally);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perfect_detections),
        cmocka_unit_test(each_protocol_integrates_in_its_own_way),
        cmocka_unit_test(overlap_decides_the_thresholds_passed),
        cmocka_unit_test(voc_counts_inclusive_pixels),
        cmocka_unit_test(only_coco_falls_back_on_a_free_label),
        cmocka_unit_test(crowds_and_difficult_objects_are_neither_misses_nor_false_alarms),
        cmocka_unit_test(a_label_inside_a_crowd_is_still_found),
        cmocka_unit_test(coco_keeps_a_hundred_detections_for_each_class),
        cmocka_unit_test(classes_are_scored_apart_and_those_without_labels_left_out),
        cmocka_unit_test(images_are_ranked_together_and_ties_keep_their_order),
        cmocka_unit_test(precision_and_recall_are_read_where_smoothed_f1_peaks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
