#include "base/memory.h"
#include "base/random.h"
#include "data/anchors.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Sample sample = {.width = 1280, .height = 720};
static Dataset dataset = {.root = "orchard", .samples = &sample, .sample_count = 1};
static const Subset samples = {&dataset, (int[]){0}, 1};
static Error error;

// Labels whose sizes at 640 pixels lie within `spread` of the given ones, taken in turn.
static void make_labels(int count, const float *sizes, int size_count, double spread) {
    Random random = {1};
    free(sample.labels);
    sample.labels = NEW(Label, sample.label_count = count);
    for (int i = 0; i < count; i++) {
        sample.labels[i].box.right = 2 * sizes[2 * (i % size_count)] * random_uniform(&random, 1 - spread, 1 + spread);
        sample.labels[i].box.bottom =
            2 * sizes[2 * (i % size_count) + 1] * random_uniform(&random, 1 - spread, 1 + spread);
    }
}

static void recall_and_iou_are_as_defined(void **state) {
    (void)state;
    make_labels(6, (float[]){10, 20, 20, 20, 10, 100, 200, 200, 1, 1, 1, 1}, 6, 0);
    sample.labels[4].crowd = sample.labels[5].difficult = true;
    AnchorFit fit = anchors_measure(&samples, 640, 4, (float[]){10, 20, 100, 200}, 2);
    assert_int_equal(fit.label_count, 4);
    assert_float_equal(fit.best_possible_recall, 0.75, 1e-6); // 10 x 100 is five times off, at best
    assert_float_equal(fit.mean_iou, (1 + 0.5 + 0.2 + 0.5) / 4, 1e-6);
    assert_float_equal(anchors_measure(&samples, 640, 6, (float[]){10, 20}, 1).best_possible_recall, 0.75, 1e-6);
}

static void clusters_are_found_in_order_of_area(void **state) {
    (void)state;
    const float truth[] = {8, 34, 60, 20, 33, 132, 200, 150};
    const int counts[] = {400, 30000};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        float anchors[8], again[8];
        make_labels(counts[i], truth, 4, 0.1);
        assert_true(anchors_cluster(&samples, 640, 4, 0, anchors, 4, &error));
        for (int j = 0; j < 8; j++)
            assert_float_equal(anchors[j], truth[j], 0.04f * truth[j]);
        assert_true(anchors_cluster(&samples, 640, 4, 0, again, 4, &error));
        assert_memory_equal(anchors, again, sizeof anchors);
    }
}

static void refinement_leaves_the_mean_for_the_many(void **state) {
    (void)state;
    float anchor[2];
    make_labels(100, (float[]){20, 20, 20, 20, 20, 20, 100, 100}, 4, 0); // k-means alone gives 40 x 40
    assert_true(anchors_cluster(&samples, 640, 4, 0, anchor, 1, &error));
    assert_true(anchor[0] < 26 && anchor[1] < 26);
}

static void alike_labels_and_thin_ones_give_usable_anchors(void **state) {
    (void)state;
    float anchors[18];
    make_labels(20, (float[]){0.5f, 30}, 1, 0);
    assert_true(anchors_cluster(&samples, 640, 4, 0, anchors, 9, &error));
    for (int i = 0; i < 18; i++)
        assert_true(isfinite(anchors[i]) && anchors[i] >= 2);
}

static bool policy_changes(AnchorPolicy policy, float width, float height) {
    float anchor[] = {width, height};
    assert_true(anchors_choose(policy, &samples, 640, 4, 0, anchor, 1, &error));
    return anchor[0] != width || anchor[1] != height;
}

static void policies_decide(void **state) {
    (void)state;
    make_labels(50, (float[]){20, 40}, 1, 0.1);
    assert_false(policy_changes(ANCHORS_KEEP, 300, 300));
    assert_true(policy_changes(ANCHORS_AUTO, 300, 300));
    assert_false(policy_changes(ANCHORS_AUTO, 40, 40));
    assert_true(policy_changes(ANCHORS_KMEANS, 40, 40));
    make_labels(50, (float[]){3, 300, 300, 3}, 2, 0); // no one anchor recalls more than half
    assert_false(policy_changes(ANCHORS_AUTO, 3, 300));
}

static void too_few_labels_are_explained(void **state) {
    (void)state;
    float anchors[] = {1, 2, 3, 4, 5, 6};
    make_labels(4, (float[]){20, 40, 1, 1}, 2, 0);
    assert_false(anchors_cluster(&samples, 640, 4, 0, anchors, 3, &error));
    assert_string_equal(error.message,
                        "orchard: 3 anchors need as many labels of 2 pixels or more at size 640, but there are 2");
    assert_true(anchors_choose(ANCHORS_KMEANS, &samples, 640, 4, 0, anchors, 3, &error));
    assert_memory_equal(anchors, ((float[]){1, 2, 3, 4, 5, 6}), sizeof anchors);
    sample.label_count = 0;
    assert_false(anchors_choose(ANCHORS_KEEP, &samples, 640, 4, 0, anchors, 3, &error));
    assert_non_null(strstr(error.message, "no labels"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recall_and_iou_are_as_defined),
        cmocka_unit_test(clusters_are_found_in_order_of_area),
        cmocka_unit_test(refinement_leaves_the_mean_for_the_many),
        cmocka_unit_test(alike_labels_and_thin_ones_give_usable_anchors),
        cmocka_unit_test(policies_decide),
        cmocka_unit_test(too_few_labels_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
