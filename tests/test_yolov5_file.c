#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "nn/formats/pickle.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"
#include "tests/support/yolov5_network.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Error error;

// What small_cfg says, with stale anchors and class count, as after transfer to other data.
static const char small_yaml[] =
    "{'nc': 80, 'depth_multiple': 0.5, 'width_multiple': 0.25, 'anchors': [[1, 1], [2, 2]], 'backbone': ["
    "[-1, 1, 'Conv', [32, 6, 2, 2]], [-1, 4, 'C3', [32]], [-1, 1, 'Conv', [64, 3, 2]], [-1, 1, 'SPPF', [32, 5]]],"
    "'head': [[-1, 1, 'nn.Upsample', ['None', 2, 'nearest']], [[-1, 1], 1, 'Concat', [1]],"
    "[-1, 1, 'C3', [32, false]], [[6, 3], 1, 'Detect', ['nc', 'anchors']]]}";

static json_t *checkpoint_of(const Model *model, Type type, int spread) {
    return json_pack("{so sn}", "model", network_of(model, small_yaml, type, spread), "ema");
}

// Releases `root`.
static Model *save_and_read(json_t *root) {
    const char *path = scratch_path("best.pt");
    torch_save(root, path);
    json_decref(root);
    return model_read(path, &error);
}

static void assert_same(const Model *read, const Model *model, Type type) {
    if (!read) {
        fail_msg("%s", error.message);
        return;
    }
    assert_string_equal(read->cfg, model->cfg);
    assert_memory_equal(&read->graph.heads, &model->graph.heads, sizeof(Heads));
    for (size_t i = 0; i < model->graph.value_count; i++) {
        double rounded;
        type_store(type, &rounded, 0, model->values[i]);
        assert_true(read->values[i] == type_load(type, &rounded, 0));
    }
}

static void reads_every_type_and_stride(void **state) {
    (void)state;
    Model *model = model_of_text(small_cfg, 2, 1);
    for (Type type = TYPE_F32; type <= TYPE_F64; type++)
        for (int spread = 1; spread <= 2; spread++) {
            Model *read = save_and_read(checkpoint_of(model, type, spread));
            assert_same(read, model, type);
            assert_string_equal(read->class_names[1], "person");
            model_free(read);
        }
    model_free(model);
}

static void an_unfinished_v7_file_gives_its_average_names_and_size(void **state) {
    (void)state;
    Model *model = model_of_text(small_cfg, 2, 1), *average = model_of_text(small_cfg, 2, 2);
    json_t *root = checkpoint_of(model, TYPE_F16, 1);
    change(root, "ema", network_of(average, small_yaml, TYPE_F32, 1));
    change(root, "ema/names", parse("{'#1': 42, '#0': 'épi'}"));
    change(root, "opt", parse("{'imgsz': 318}"));
    Model *read = save_and_read(root);
    assert_memory_equal(read->values, average->values, average->graph.value_count * sizeof(float));
    assert_string_equal(read->class_names[0], "épi");
    assert_string_equal(read->class_names[1], "42");
    assert_int_equal(read->size, 320);
    model_free(read);
    model_free(average);
    model_free(model);
}

static void the_standard_network_becomes_our_own_cfg(void **state) {
    (void)state;
    static const char yaml[] =
        "{'depth_multiple': 0.33, 'width_multiple': 0.03125, 'backbone': [[-1, 1, 'Conv', [64, 6, 2, 2]],"
        "[-1, 1, 'Conv', [128, 3, 2]], [-1, 3, 'C3', [128]], [-1, 1, 'Conv', [256, 3, 2]], [-1, 6, 'C3', [256]],"
        "[-1, 1, 'Conv', [512, 3, 2]], [-1, 9, 'C3', [512]], [-1, 1, 'Conv', [1024, 3, 2]], [-1, 3, 'C3', [1024]],"
        "[-1, 1, 'SPPF', [1024]]], 'head': ["
        "[-1, 1, 'Conv', [512]], [-1, 1, 'nn.Upsample', [null, 2]], [[-1, 6], 1, 'Concat', []], [-1, 3, 'C3', [512, "
        "0]],"
        "[-1, 1, 'Conv', [256]], [-1, 1, 'nn.Upsample', [null, 2]], [[-1, 4], 1, 'Concat', []], [-1, 3, 'C3', [256, "
        "0]],"
        "[-1, 1, 'Conv', [256, 3, 2]], [[-1, 14], 1, 'Concat', []], [-1, 3, 'C3', [512, 0]],"
        "[-1, 1, 'Conv', [512, 3, 2]], [[-1, 10], 1, 'Concat', []], [-1, 3, 'C3', [1024, 0]],"
        "[[17, 20, 23], 1, 'Detect', []]]}";
    Cfg *cfg = cfg_read("cfg/yolov5n.cfg", &error);
    cfg_set(cfg, "net", "width_multiple", "0.03125");
    Model *model = model_build(cfg, 2, NULL, &error);
    model_initialize(model, 0);
    Model *read = save_and_read(json_pack("{so}", "model", network_of(model, yaml, TYPE_F16, 1)));
    assert_same(read, model, TYPE_F16);
    model_free(read);
    model_free(model);
    cfg_free(cfg);
}

#define LAYER(number) "model/_modules/model/_modules/" #number "/"
#define STEM_CONV LAYER(0) "_modules/conv/"

static void an_older_release_brings_its_blocks_and_activations(void **state) {
    (void)state;
    static const char yaml[] = "{'depth_multiple': 1, 'width_multiple': 1, 'backbone': [[-1, 1, 'Focus', [8, 1]],"
                               "[-1, 1, 'SPP', [8, [3, 7]]], [-1, 2, 'BottleneckCSP', [8, false]]],"
                               "'head': [[[2], 1, 'Detect', ['nc', 'anchors']]]}";
    Model *model = model_of_text("[net]\nsize=640\ndepth_multiple=1\nwidth_multiple=1\nactivation=hardswish\n"
                                 "[focus]\nname=stem\nfilters=8\nsize=1\n[spp]\nname=pool2\nfilters=8\nsizes=3, 7\n"
                                 "[csp]\nname=stage2\nfilters=8\njoin_activation=leaky\nrepeats=2\nshortcut=0\n"
                                 "[yolo]\nname=detect\nfrom=stage2\nanchors=4,6\n",
                                 2, 1);
    Model *stacked = model_copy(model);
    stacked->graph.parameters[0].shape = (Shape){8, 1, 1, 12};
    for (int i = 0; i < 8 * 12; i++)
        stacked->values[i] = model->values[i / 12 * 12 + (int[]){0, 6, 3, 9}[i % 12 / 3] + i % 3];
    json_t *network = network_of(stacked, yaml, TYPE_F32, 1), *focus = torch_object("models.common.Focus");
    json_t *layers = child(child(child(network, "_modules", NULL), "model", NULL), "_modules", NULL);
    json_object_set(child(focus, "_modules", NULL), "conv", json_object_get(layers, "0"));
    change(layers, "0", focus);
    change(layers, "0/_modules/conv/_modules/act", torch_object("torch.nn.Hardswish"));
    change(layers, "2/__class__", json_string("models.common.BottleneckCSP"));
    change(layers, "2/_modules/act", parse("{'__class__': 'torch.nn.LeakyReLU', 'negative_slope': 0.1}"));
    Model *read = save_and_read(json_pack("{so}", "model", network));
    assert_same(read, model, TYPE_F32);
    model_free(read);
    model_free(stacked);
    model_free(model);
}

static void what_cannot_be_run_is_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"model/__class__", "'models.yolo.SegmentationModel'", "SegmentationModel"},
        {"model/__class__", "'models.yolo.ClassificationModel'", "ClassificationModel"},
        {"model/__class__", "'ultralytics.nn.tasks.DetectionModel'", "YOLOv8"},
        {"model", "{'model.0.conv.weight': 1}", "state_dict"},
        {"model/yaml", "null", "no yaml"},
        {"model/yaml/backbone/0/2", "'GhostConv'", "layer 0 is a GhostConv"},
        {"model/yaml/backbone/2/3", "[64, 3, 2, null, 4]", "layer 2 (Conv)"},
        {"model/yaml/backbone/2/0", "5", "layer 2 (Conv)"},
        {"model/yaml/head/0/3/2", "'bilinear'", "layer 4 (nn.Upsample)"},
        {"model/yaml/head/3", "[-1, 1, 'Conv', [8]]", "must be Detect"},
        {"model/yaml/width_multiple", "0.5", "is 8x6x6x3, but its yaml makes it 16x6x6x3"},
        {"model/yaml/width_multiple", "1e9", "width_multiple"},
        {"model/yaml/depth_multiple", "1", "lacks the tensor stage2.m.2.cv1.conv.weight"},
        {"model/yaml/depth_multiple", "0.25", "has the tensor stage2.m.1.cv1.conv.weight"},
        {LAYER(0) "_modules/act", "{'__class__': 'torch.nn.LeakyReLU'}", "stem.act is a LeakyReLU"},
        {LAYER(2) "_modules/act", "{'__class__': 'torch.nn.Hardswish'}", "another activation than the first layer"},
        {LAYER(0) "_modules/bn/eps", "1e-5", "epsilon of 1e-05"},
        {LAYER(7) "nc", "1000000", "class count"},
        {LAYER(7) "_buffers/anchors/sides/1", "9", "anchors"},
        {LAYER(7) "_buffers/anchors/storage/1", "0", "anchors"},
        {STEM_CONV "_parameters/bias", "1", "fused"},
        {STEM_CONV "_parameters/weight", "'text'", "not a floating-point tensor"},
        {STEM_CONV "_parameters/weight/strides/0", "-1", "not a floating-point tensor"},
        {STEM_CONV "_parameters/weight/strides/0", "2147483647", "past the end"},
        {STEM_CONV "_parameters/weight/offset", "1", "past the end"},
        {STEM_CONV "_parameters/weight/storage/5", "1e9", "stem.conv.weight: holds values that are not finite"},
    };
    Model *model = model_of_text(small_cfg, 2, 1);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *root = checkpoint_of(model, TYPE_F16, 1);
        change(root, cases[i][0], parse(cases[i][1]));
        assert_null(save_and_read(root));
        assert_contains(error.message, "best.pt: ");
        assert_contains(error.message, cases[i][2]);
    }

    json_t *root = checkpoint_of(model, TYPE_F16, 1), *nest = torch_object("torch.nn.Sequential"), *inner = nest;
    for (int i = 0; i < 60; i++)
        inner = child(child(inner, "_modules", NULL), "m", "torch.nn.Sequential");
    change(root, LAYER(0) "_modules/more", nest);
    assert_null(save_and_read(root));
    assert_contains(error.message, "nested too deeply");
    model_free(model);
}

static void assert_refused(const char *path, const char *cause) {
    assert_null(model_read(path, &error));
    assert_contains(error.message, cause);
}

static void damaged_and_foreign_archives_are_refused(void **state) {
    (void)state;
    const char *path = scratch_path("damaged.pt");
    Model *model = model_of_text(small_cfg, 2, 1);
    json_t *root = checkpoint_of(model, TYPE_F32, 1);
    torch_save(root, path);
    size_t size;
    char *bytes = file_read(path, 1 << 20, &size, &error), *huge = NEW(char, LARGEST_PICKLE + 1);
    zip_put(path, "best/constants.pkl", "", 0);
    assert_refused(path, "TorchScript");
    assert_true(file_write(path, bytes, size / 2, &error));
    assert_refused(path, "cut short");
    *(char *)memmem(bytes, size, values_named(model, "stem.conv.weight"), sizeof(float)) ^= 1;
    assert_true(file_write(path, bytes, size, &error));
    assert_refused(path, "CRC error");

    path = scratch_path("other.zip");
    zip_put(path, "photos/row.jpg", "", 0);
    assert_refused(path, "not a PyTorch file");
    zip_put(path, "best/data.pkl", huge, LARGEST_PICKLE + 1);
    assert_refused(path, "more than the limit");
    free(huge);
    free(bytes);
    json_decref(root);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_type_and_stride),
        cmocka_unit_test(an_unfinished_v7_file_gives_its_average_names_and_size),
        cmocka_unit_test(the_standard_network_becomes_our_own_cfg),
        cmocka_unit_test(an_older_release_brings_its_blocks_and_activations),
        cmocka_unit_test(what_cannot_be_run_is_refused_by_name),
        cmocka_unit_test(damaged_and_foreign_archives_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
