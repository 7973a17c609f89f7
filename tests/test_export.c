#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "nn/formats/onnx/onnx.h"
#include "nn/math/detect.h"
#include "nn/ops/exporter.h"
#include "tests/support/darknet.h"
#include "tests/support/engines.h"
#include "tests/support/onnx_runner.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <jansson.h>
#include <string.h>

enum { HEIGHT = 16, WIDTH = 24 };

static const OnnxOptions plain = {1, HEIGHT, WIDTH, TYPE_F32};

static Model *blocks_model(void) {
    Error error;
    Model *model = selftest_blocks_model(&error);
    require(model, &error);
    return model;
}

static Exported__File *exported(const Model *model, OnnxOptions options) {
    Error error;
    const char *path = scratch_path("model.onnx");
    require(onnx_write(model, &options, path, &error), &error);
    return onnx_read(path);
}

static int count_operators(const Exported__File *file, const char *type) {
    int count = 0;
    for (size_t i = 0; i < file->graph->n_nodes; i++)
        count += strcmp(file->graph->nodes[i]->type, type) == 0;
    return count;
}

// The largest error of a row, in which a box's is relative to its stride or, if that is more, its size.
static double row_error(const Heads *heads, int level, int row, int column, int anchor, const float *logits,
                        const double *actual) {
    Box box = detect_box(heads, level, row, column, anchor, logits);
    double sides[] = {box.right - box.left, box.bottom - box.top}, worst = 0;
    double expected[] = {(box.left + box.right) / 2, (box.top + box.bottom) / 2, sides[0], sides[1]};
    for (int i = 0; i < head_fields(heads); i++) {
        double error = i < FIELD_OBJECT ? (actual[i] - expected[i]) / fmax(sides[i % 2], heads->strides[level])
                                        : actual[i] - head_probability(logits[i]);
        assert_true(isfinite(error));
        worst = fmax(worst, fabs(error));
    }
    return worst;
}

// The output goes by image, level, anchor, row and column.
static double output_error(Engine *engine, const Heads *heads, const Array *output) {
    Error error;
    int fields = head_fields(heads), first = 0;
    double worst = 0;
    for (int level = 0; level < heads->level_count; level++) {
        Shape map = engine_head_shape(engine, level);
        int cells = map.height * map.width;
        float *head = NEW(float, shape_count(map)), *logits = head;
        require(engine_read_head(engine, level, head, &error), &error);
        for (int pixel = 0; pixel < map.batch * cells; pixel++)
            for (int anchor = 0, cell = pixel % cells; anchor < heads->anchor_count; anchor++, logits += fields) {
                size_t row = pixel / cells * output->sides[1] + first + anchor * cells + cell;
                worst = fmax(worst, row_error(heads, level, cell / map.width, cell % map.width, anchor, logits,
                                              output->items + row * fields));
            }
        first += heads->anchor_count * cells;
        free(head);
    }
    assert_int_equal(first, output->sides[1]);
    return worst;
}

// Between the file and the reference device, on seeded pixels.
static double disagreement(const Model *model, const Exported__File *file, int batch) {
    enum { PLANE = HEIGHT * WIDTH };
    Array images = array_create(ELEMENT_F32, 4, (int[]){batch, 3, HEIGHT, WIDTH});
    uint8_t *pixels = NEW(uint8_t, images.count);
    Random random = random_stream(3, 0);
    for (size_t i = 0; i < images.count; i++) {
        pixels[i] = (uint8_t)random_below(&random, 256);
        images.items[(i / 3 / PLANE * 3 + i % 3) * PLANE + i / 3 % PLANE] = pixels[i] / 255.0;
    }
    Error error;
    Device *device = spy_open(false);
    EngineOptions options = {.purpose = PURPOSE_HEADS,
                             .batch = batch,
                             .height = HEIGHT,
                             .width = WIDTH,
                             .precision = TYPE_F64,
                             .skipped_passes = PASS_FOLD};
    Engine *engine = engine_create(device, model, &options, &error);
    require(engine && engine_write_pixels(engine, pixels, &error) && engine_run(engine, &error), &error);
    Array output = onnx_run(file, &images);
    double worst = output_error(engine, &model->graph.heads, &output);
    engine_free(engine);
    device->close(device);
    free(output.items);
    free(images.items);
    free(pixels);
    return worst;
}

// Frees the model.
static void assert_reproduced(Model *model, int batchnorms) {
    Exported__File *file = exported(model, plain);
    assert_float_equal(disagreement(model, file, 1), 0, 1e-4);
    assert_int_equal(count_operators(file, "BatchNormalization"), batchnorms);
    exported__file__free_unpacked(file, NULL);
    model_free(model);
}

static void every_block_is_reproduced_with_its_batchnorm_folded(void **state) {
    (void)state;
    Error error;
    assert_reproduced(blocks_model(), 0);
    assert_reproduced(pruned_model(), 0);
    Model *emptied = selftest_model("[widths]\nstage4.m.0.cv1.conv=0\nstage4.m.1.cv1.conv=0\n", 1, &error);
    require(emptied, &error);
    assert_reproduced(emptied, 0);
    for (int seed = 0; seed < 12; seed++)
        assert_reproduced(tangled_model(seed), 0);
}

static const char chain_cfg[] = "[net]\nsize=64\n"
                                "[conv]\nname=stem\nfilters=8\nsize=3\nstride=2\nactivation=leaky\n"
                                "[conv]\nname=bent\nfilters=8\nsize=3\ndeformable=1\nactivation=hardswish\n"
                                "[conv]\nname=soft\nfilters=8\nactivation=relu\n"
                                "[maxpool]\nname=pool\nsize=3\nstride=2\n"
                                "[ca]\nname=lines\n"
                                "[spp]\nname=wide\nfilters=8\nsizes=3,5\n"
                                "[yolo]\nname=detect\nfrom=soft, wide\nanchors=3,5, 6,4, 10,14, 12,9\n";

static Node *first_node(Model *model, const char *layer, OpKind kind) {
    Node *node = model->graph.nodes;
    while (node->kind != kind || !text_starts_with(node->name, layer))
        node++;
    return node;
}

static void darknets_activation_pooling_and_decoding_are_reproduced(void **state) {
    (void)state;
    Model *model = scrambled_model(chain_cfg);
    first_node(model, "soft", OP_ACTIVATION)->attributes.activation = ACTIVATION_MISH;
    first_node(model, "pool", OP_MAXPOOL)->attributes = (Attributes){.size = 2, .stride = 2, .extra_pad = 1};
    first_node(model, "wide", OP_MAXPOOL)->attributes = (Attributes){.size = 2, .stride = 1, .extra_pad = 1};
    model->graph.heads.centre_spans[0] = 1;
    model->graph.heads.centre_spans[1] = 1.2f;
    model->graph.heads.exponential_sizes[0] = true;
    values_named(model, "detect.m.0.bias")[2] = 100;
    assert_reproduced(model, 0);
    assert_reproduced(darknet_model("tiny"), 0);
    assert_reproduced(darknet_model("csp"), 0);
}

static void taps_far_outside_the_map_are_zero(void **state) {
    (void)state;
    Model *model = scrambled_model(chain_cfg);
    const float moves[] = {-40, 0, 0, 40, 6.5f, -9.25f, -1, 1, 1e6f, -1e6f};
    memcpy(values_named(model, "bent.conv.offset.bias"), moves, sizeof moves);
    assert_reproduced(model, 0);
}

// No block does these, but a new one may.
static void other_uses_of_the_ops_are_reproduced(void **state) {
    (void)state;
    Model *model = scrambled_model(chain_cfg);
    first_node(model, "soft", OP_BATCHNORM)->inputs[0] = graph_find_tensor(&model->graph, "bent");
    first_node(model, "lines", OP_REDUCE)->attributes.rows = false;
    first_node(model, "lines", OP_BROADCAST)->attributes.columns = true;
    assert_reproduced(model, 1);
}

static void batches_are_fixed_or_open(void **state) {
    (void)state;
    Model *model = blocks_model();
    Exported__File *fixed = exported(model, (OnnxOptions){2, HEIGHT, WIDTH, TYPE_F32});
    Exported__File *open = exported(model, (OnnxOptions){ONNX_ANY_BATCH, HEIGHT, WIDTH, TYPE_F32});
    assert_int_equal(fixed->graph->input->type->array->shape->sides[0]->length, 2);
    assert_string_equal(open->graph->input->type->array->shape->sides[0]->symbol, "batch");
    assert_string_equal(open->graph->output->type->array->shape->sides[0]->symbol, "batch");
    assert_float_equal(disagreement(model, fixed, 2), 0, 1e-4);
    assert_float_equal(disagreement(model, open, 1), 0, 1e-4);
    assert_float_equal(disagreement(model, open, 3), 0, 1e-4);
    exported__file__free_unpacked(fixed, NULL);
    exported__file__free_unpacked(open, NULL);
    model_free(model);
}

static void float16_rounds_the_weights_and_refuses_those_it_cannot_hold(void **state) {
    (void)state;
    Model *model = blocks_model();
    OnnxOptions half = {1, HEIGHT, WIDTH, TYPE_F16};
    Exported__File *file = exported(model, half);
    assert_string_equal(file->graph->constants[0]->name, "stem.conv.weight");
    assert_int_equal(file->graph->constants[0]->element, ELEMENT_F16);
    double worst = disagreement(model, file, 1);
    assert_true(worst > 1e-5 && worst < 2e-2);
    exported__file__free_unpacked(file, NULL);

    Error error;
    values_named(model, "down8.bn.weight")[0] = 1e8f;
    assert_false(onnx_write(model, &half, scratch_path("large.onnx"), &error));
    assert_contains(error.message, "down8.conv.weight has a value that is beyond float16");
    assert_false(file_exists(scratch_path("large.onnx")));
    model_free(model);
}

static void a_dead_channel_leaves_no_subnormal_weights(void **state) {
    (void)state;
    Model *model = scrambled_model(chain_cfg);
    values_named(model, "stem.bn.weight")[0] = 1e-40f;
    Exported__File *file = exported(model, plain);
    const void *weights = file->graph->constants[0]->items.data;
    for (int i = 0; i < 2 * 27; i++)
        assert_int_equal(type_load(TYPE_F32, weights, i) == 0, i < 27);
    exported__file__free_unpacked(file, NULL);
    model_free(model);
}

static void the_file_has_yolov5s_names_and_metadata(void **state) {
    (void)state;
    Model *model = blocks_model();
    const char *names[] = {"farmer's dog", "花椒 \\", "a\tb\xff"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        free(model->class_names[i]);
        model->class_names[i] = text_copy(names[i]);
    }
    Exported__File *file = exported(model, plain);
    assert_int_equal(file->opset->version, 12);
    assert_string_equal(file->graph->input->name, "images");
    assert_string_equal(file->graph->output->name, "output0");
    assert_int_equal(file->n_metadata, 2);
    assert_string_equal(file->metadata[0]->key, "stride");
    assert_string_equal(file->metadata[0]->value, "8");
    assert_string_equal(file->metadata[1]->key, "names");
    assert_string_equal(file->metadata[1]->value, "{0: 'farmer\\'s dog', 1: '花椒 \\\\', 2: 'a\\x09b\uFFFD'}");
    exported__file__free_unpacked(file, NULL);
    model_free(model);
}

static const char *saved(const char *name, bool quantised) {
    Error error;
    Model *model = scrambled_model(chain_cfg);
    if (quantised)
        model_set_spreads(model, 1, (Spread[]){{0, 1, 0.5f}, {0, 1, 0.5f}, {0, 1, 0.5f}});
    require(model_write(model, scratch_path(name), &error), &error);
    model_free(model);
    return scratch_path(name);
}

static void the_command_reports_shapes_and_repeats_its_bytes(void **state) {
    (void)state;
    const char *model = saved("float.safetensors", false), *first = scratch_path("new/a.onnx"),
               *second = scratch_path("b.onnx");
    Outcome outcome = RUN_ESPALIER("export", model, "--out", first);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, "images   [1, 3, 64, 64]");
    assert_contains(outcome.out, "output0  [1, 2560, 7]");
    outcome = RUN_ESPALIER("export", saved("int8.safetensors", true), "--out", second);
    assert_contains(outcome.err, "its float weights are exported");
    Error error;
    size_t sizes[2];
    void *bytes[] = {file_read(first, 1 << 20, &sizes[0], &error), file_read(second, 1 << 20, &sizes[1], &error)};
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(bytes[0], bytes[1], sizes[0]);
    free(bytes[0]);
    free(bytes[1]);

    outcome = RUN_ESPALIER("export", model, "--out", first, "--size", "32x16", "--dynamic-batch", "--precision", "f16",
                           "--overwrite", "--json");
    assert_contains(outcome.out, "\"precision\": \"f16\", \"input\": [-1, 3, 16, 32], \"output\": [-1, 320, 7]");
    json_t *result = json_loads(outcome.out, 0, NULL);
    assert_int_equal(json_integer_value(json_object_get(result, "bytes")), file_size(first));
    json_decref(result);
}

static void assert_refused(Outcome outcome, int status, const char *message) {
    assert_int_equal(outcome.status, status);
    assert_contains(outcome.err, message);
}

static void the_command_refuses_what_it_cannot_do(void **state) {
    (void)state;
    const char *model = saved("float.safetensors", false), *out = scratch_path("refused.onnx");
    assert_refused(RUN_ESPALIER("export", model), 2, "--out FILE is needed");
    assert_refused(RUN_ESPALIER("export", model, "--out", model, "--overwrite"), 2, "must end in .onnx");
    assert_refused(RUN_ESPALIER("export", model, "--out", out, "--size", "64x"), 2, "WIDTHxHEIGHT");
    assert_refused(RUN_ESPALIER("export", model, "--out", out, "--size", "64x30"), 1, "use 28 or 32");
    assert_refused(RUN_ESPALIER("export", model, "--out", out, "--batch", "2", "--dynamic-batch"), 2, "not both");
    assert_refused(RUN_ESPALIER("export", model, "--out", out, "--batch", "64", "--size", "8192"), 1,
                   "too many pixels");
    assert_false(file_exists(out));
    put_text(out, "mine");
    assert_refused(RUN_ESPALIER("export", model, "--out", out), 1, "--overwrite");
    assert_int_equal(file_size(out), 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_block_is_reproduced_with_its_batchnorm_folded),
        cmocka_unit_test(darknets_activation_pooling_and_decoding_are_reproduced),
        cmocka_unit_test(taps_far_outside_the_map_are_zero),
        cmocka_unit_test(other_uses_of_the_ops_are_reproduced),
        cmocka_unit_test(batches_are_fixed_or_open),
        cmocka_unit_test(float16_rounds_the_weights_and_refuses_those_it_cannot_hold),
        cmocka_unit_test(a_dead_channel_leaves_no_subnormal_weights),
        cmocka_unit_test(the_file_has_yolov5s_names_and_metadata),
        cmocka_unit_test(the_command_reports_shapes_and_repeats_its_bytes),
        cmocka_unit_test(the_command_refuses_what_it_cannot_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
