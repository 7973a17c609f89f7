// A channel's summed gradient is the score's slope when the whole channel is shifted. These layers end in a bias, so
// finite differences of a Detector's scores give Grad-CAM's weights with no backward pass.
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "data/codec.h"
#include "infer/gradcam.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 32, CHANNELS = 8, MOST = 400 };

#define PLAIN "filters=8\nsize=3\nstride=2\nbatch_normalize=0\nactivation=linear\n"

static Device *device;
static Model *model;
static Photo photo;
static DetectorOptions options;
static Error error;

static int start(void **state) {
    (void)state;
    device = cpu_open(1, NULL, &error);
    model = model_of_text("[net]\nsize=32\n[conv]\nname=early\n" PLAIN "[c3]\nfilters=16\n[conv]\nname=fine\n" PLAIN
                          "[conv]\nfilters=8\n[conv]\nname=coarse\n" PLAIN
                          "[yolo]\nname=detect\nfrom=fine,coarse\nanchors=3,3, 4,2, 12,12, 9,16\n",
                          2, 1);
    Random random = random_stream(2, 0);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        float *values = model->values + parameter->offset;
        for (size_t j = 0; j < shape_count(parameter->shape); j++)
            values[j] = parameter->role == ROLE_BIAS ? 0 : values[j] * (parameter->role == ROLE_WEIGHT ? 2.5F : 1);
    }
    photo.letterbox = letterbox_plan(SIZE, 20, SIZE, 8);
    assert_true(image_create(&photo.scaled, SIZE, 20, &error));
    for (int i = 0; i < SIZE * 20 * 3; i++)
        photo.scaled.pixels[i] = (uint8_t)random_bits(&random);
    options = detector_defaults(SIZE, TYPE_F32);
    options.settings = (DetectSettings){
        .confidence = 0, .iou = 1, .every_class = true, .most_candidates = MOST, .most_detections = MOST};
    return 0;
}

static int finish(void **state) {
    (void)state;
    photo_free(&photo);
    model_free(model);
    device->close(device);
    return 0;
}

static float box_distance(Box a, Box b) {
    return fabsf(a.left - b.left) + fabsf(a.top - b.top) + fabsf(a.right - b.right) + fabsf(a.bottom - b.bottom);
}

// What the same cell scores under the model's present values.
static double score_now(Detector *detector, Detection wanted) {
    Detections found;
    detector_load(detector, model->values);
    assert_true(detector_run(detector, &photo, &found, &error));
    const Detection *best = NULL;
    for (const Detection *item = found.items; item < found.items + found.count; item++)
        if (item->class_index == wanted.class_index &&
            (!best || box_distance(item->box, wanted.box) < box_distance(best->box, wanted.box)))
            best = item;
    return best ? best->score : NAN;
}

static float *layer_values(const char *layer, Shape *shape) {
    int tensor = graph_find_tensor(&model->graph, layer);
    EngineOptions watching = {.purpose = PURPOSE_EXPLAIN, .batch = 1, .height = 24, .width = SIZE};
    watching.watched = &tensor;
    watching.watched_count = 1;
    Engine *engine = engine_create(device, model, &watching, &error);
    Composition input = composition_of_image(photo.scaled, 0, 0, 2);
    *shape = engine_watched_shape(engine, 0);
    float *values = NEW(float, shape_count(*shape));
    assert_true(engine_compose(engine, &input, &error) && engine_run(engine, &error) &&
                engine_read_watched(engine, 0, values, NULL, &error));
    engine_free(engine);
    return values;
}

static Heatmap expected_map(const char *layer, const Detection *detections, int count) {
    const float step = 0.005F;
    char *name = text_format("%s.conv.bias", layer);
    float *biases = values_named(model, name);
    Detector *detector = detector_create(device, model, &options, &error);
    double slopes[CHANNELS] = {0};
    for (int channel = 0; channel < CHANNELS; channel++) {
        for (int side = -1; side <= 1; side += 2) {
            biases[channel] = (float)side * step;
            for (int i = 0; i < count; i++)
                slopes[channel] += side * score_now(detector, detections[i]) / (2 * step);
        }
        biases[channel] = 0;
    }
    Shape shape;
    float *values = layer_values(layer, &shape);
    Heatmap map = {.width = shape.width, .height = shape.height, .values = NEW(float, shape_rows(shape))};
    for (size_t cell = 0; cell < shape_rows(shape); cell++) {
        double sum = 0;
        for (int channel = 0; channel < CHANNELS; channel++)
            sum += slopes[channel] * values[cell * shape.channels + channel];
        map.values[cell] = (float)(fmax(sum, 0) / (double)shape_rows(shape));
    }
    free(values);
    free(name);
    detector_free(detector);
    return map;
}

// Frees both.
static void assert_same_map(Heatmap map, Heatmap expected) {
    assert_int_equal(map.width, expected.width);
    assert_int_equal(map.height, expected.height);
    float peak = heatmap_peak(&expected);
    assert_true(peak > 0);
    for (int i = 0; i < map.width * map.height; i++)
        assert_float_equal(map.values[i] / peak, expected.values[i] / peak, 0.01);
    free(map.values);
    free(expected.values);
}

// Marks the best detection of a class that lies wholly inside the photo and, by its area, comes from the given head.
static Detection choose(Detections found, bool coarse, int class_index, bool *chosen) {
    int i = 0;
    for (; i < found.count; i++) {
        Box box = found.items[i].box;
        float area = (box.right - box.left) * (box.bottom - box.top);
        if (box.left > 0 && box.top > 0 && box.right < SIZE && box.bottom < 20 &&
            found.items[i].class_index == class_index && (coarse ? area > 16 * 9 * 0.6F : area < 12))
            break;
    }
    assert_true(i < found.count);
    chosen[i] = true;
    return found.items[i];
}

static Heatmap map_of(Explainer *explainer, const bool *chosen) {
    Heatmap map;
    assert_true(explainer_map(explainer, METHOD_GRADCAM, chosen, &map, &error));
    map.values = duplicate(map.values, (size_t)map.width * map.height, sizeof(float));
    return map;
}

static void a_detection_is_explained_at_the_input_of_its_own_head(void **state) {
    (void)state;
    Explainer *explainer = explainer_create(device, model, &options, NULL, &error);
    Detections found;
    assert_true(explainer_look(explainer, &photo, &found, &error));
    for (int coarse = 0; coarse < 2; coarse++)
        for (int class_index = 0; class_index < 2; class_index++) {
            bool chosen[MOST] = {0};
            Detection detection = choose(found, coarse, class_index, chosen);
            Heatmap map = map_of(explainer, chosen);
            assert_int_equal(map.layer_count, 1);
            assert_string_equal(map.layers[0], coarse ? "coarse" : "fine");
            assert_true(box_distance(map.extent, (Box){0, -2, SIZE, 22}) == 0);
            assert_same_map(map, expected_map(map.layers[0], &detection, 1));
        }
    explainer_free(explainer);
}

static void a_named_layer_explains_the_summed_scores_of_all_heads(void **state) {
    (void)state;
    Explainer *explainer = explainer_create(device, model, &options, "early", &error);
    Detections found;
    assert_true(explainer_look(explainer, &photo, &found, &error));
    bool chosen[MOST] = {0};
    Detection detections[] = {choose(found, false, 0, chosen), choose(found, false, 1, chosen),
                              choose(found, true, 1, chosen)};
    assert_same_map(map_of(explainer, chosen), expected_map("early", detections, COUNT_OF(detections)));
    explainer_free(explainer);
}

static void several_heads_are_explained_apart_and_added(void **state) {
    (void)state;
    Explainer *explainer = explainer_create(device, model, &options, NULL, &error);
    Detections found;
    assert_true(explainer_look(explainer, &photo, &found, &error));
    bool chosen[MOST] = {0};
    Heatmap blank = map_of(explainer, chosen);
    assert_true(heatmap_peak(&blank) == 0);
    for (int coarse = 0; coarse < 2; coarse++) {
        Detection detection = choose(found, coarse, 0, chosen);
        Heatmap part = expected_map(coarse ? "coarse" : "fine", &detection, 1);
        heatmap_add_scaled(&blank, &part);
        free(part.values);
    }
    Heatmap map = map_of(explainer, chosen);
    assert_int_equal(map.layer_count, 2);
    assert_same_map(map, blank);
    explainer_free(explainer);
}

// A head is a 1x1 convolution, so the gradient at its input is the score's slope by two logits, times their weights.
// Returns the heat of one cell of "coarse", or NaN if this anchor does not give the detection's score there.
static double expected_heat(const float *cell, int anchor, Detection detection, Method method) {
    const float *object = values_named(model, "detect.m.1.weight") + (anchor * (BOX_FIELDS + 2) + 4) * CHANNELS;
    const float *rows[] = {object, object + (1 + detection.class_index) * CHANNELS};
    double chances[2] = {0}, sum = 0;
    for (int row = 0; row < 2; row++) {
        for (int channel = 0; channel < CHANNELS; channel++)
            chances[row] += rows[row][channel] * cell[channel];
        chances[row] = 1 / (1 + exp(-chances[row]));
    }
    for (int channel = 0; channel < CHANNELS; channel++) {
        double slope = detection.score * ((1 - chances[0]) * rows[0][channel] + (1 - chances[1]) * rows[1][channel]);
        sum += cell[channel] * (method == METHOD_LAYERCAM ? fmax(slope, 0) : slope);
    }
    return fabs(chances[0] * chances[1] - detection.score) < 3e-7 ? fmax(sum, 0) : NAN;
}

static void layercam_and_hirescam_weigh_each_value_by_its_own_gradient(void **state) {
    (void)state;
    Explainer *explainer = explainer_create(device, model, &options, NULL, &error);
    Detections found;
    assert_true(explainer_look(explainer, &photo, &found, &error));
    Shape shape;
    float *values = layer_values("coarse", &shape);
    for (Method method = METHOD_LAYERCAM; method <= METHOD_HIRESCAM; method++) {
        int lit = 0;
        for (int i = 0; i < found.count; i++) {
            bool chosen[MOST] = {0};
            chosen[i] = true;
            Heatmap map;
            assert_true(explainer_map(explainer, method, chosen, &map, &error));
            for (int slot = 0; strcmp(map.layers[0], "coarse") == 0 && slot < 2 * map.width * map.height; slot++) {
                double heat = expected_heat(values + slot / 2 * shape.channels, slot % 2, found.items[i], method);
                assert_true(isnan(heat) ||
                            (fabs(map.values[slot / 2] - heat) < 1e-5 && heatmap_peak(&map) < heat + 1e-5));
                lit += heat > 1e-3;
            }
        }
        assert_true(lit > 3);
    }
    free(values);
    explainer_free(explainer);
}

static void a_coarse_map_is_added_between_its_cells_centres(void **state) {
    (void)state;
    float values[8] = {1}, expected[] = {1, 0.25F, 0.75F, 1, 0, 0.25F, 0.75F, 1};
    Heatmap fine = {.width = 4, .height = 2, .values = values};
    heatmap_add_scaled(&fine, &(Heatmap){.width = 2, .height = 1, .values = (float[]){0, 8}});
    assert_memory_equal(values, expected, sizeof values);
}

static void a_wrong_layer_lists_the_right_ones(void **state) {
    (void)state;
    assert_null(explainer_create(device, model, &options, "corse", &error));
    assert_contains(error.message, "did you mean coarse? Its layers are early, c3_0, fine, conv_");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_detection_is_explained_at_the_input_of_its_own_head),
        cmocka_unit_test(a_named_layer_explains_the_summed_scores_of_all_heads),
        cmocka_unit_test(several_heads_are_explained_apart_and_added),
        cmocka_unit_test(layercam_and_hirescam_weigh_each_value_by_its_own_gradient),
        cmocka_unit_test(a_coarse_map_is_added_between_its_cells_centres),
        cmocka_unit_test(a_wrong_layer_lists_the_right_ones),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
