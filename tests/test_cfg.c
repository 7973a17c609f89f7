// The cfg reader, and the networks that it builds.
#include "base/memory.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"

#include <string.h>

static Error error;

static Model *build(Cfg *cfg, int class_count) {
    Model *model = cfg ? model_build(cfg, class_count, NULL, &error) : NULL;
    cfg_free(cfg);
    return model;
}

static Model *build_file(const char *path, int class_count) {
    Model *model = build(cfg_read(path, &error), class_count);
    require(model, &error);
    return model;
}

static Shape shape_of(const Model *model, const char *layer) {
    int tensor = graph_find_tensor(&model->graph, layer);
    assert_int_not_equal(tensor, NONE);
    return model->graph.tensors[tensor].shape;
}

static void the_five_sizes_match_yolov5(void **state) {
    (void)state;
    static const struct {
        const char *path;
        size_t parameters;
        int norms;
    } sizes[] = {{"cfg/yolov5n.cfg", 1872157, 57},
                 {"cfg/yolov5s.cfg", 7235389, 57},
                 {"cfg/yolov5m.cfg", 21190557, 79},
                 {"cfg/yolov5l.cfg", 46563709, 101},
                 {"cfg/yolov5x.cfg", 86749405, 123}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        Model *model = build_file(sizes[i].path, 80);
        int norms = 0;
        for (int node = 0; node < model->graph.node_count; node++)
            norms += model->graph.nodes[node].kind == OP_BATCHNORM;
        assert_int_equal(model_summary(model, 640).parameters, sizes[i].parameters);
        assert_int_equal(norms, sizes[i].norms);
        assert_memory_equal(model->graph.heads.strides, ((int[]){8, 16, 32}), 3 * sizeof(int));
        model_free(model);
    }
}

// Lines 1 to 6.
#define START "[net]\nsize=32\n[conv]\nname=stem\nfilters=8\nstride=2\n"
#define END "[yolo]\nanchors=3,4\n"

static void errors_name_the_line_and_the_cause(void **state) {
    (void)state;
    static const char *const faults[][3] = {
        {START "filtres=8\n" END, "a.cfg:7: ", "the nearest is 'filters'"},
        {START "[conv]\nfliters=8\n" END, "a.cfg:8: ", "the nearest is 'filters'"},
        {"[net]\nwidth_multiplier=1\n", "a.cfg:2: ", "the nearest is 'width_multiple'"},
        {START "[spf]\n" END, "a.cfg:7: ", "the nearest is [sppf]"},
        {START "[concat]\nfrom=stem,stme\n" END, "a.cfg:8: ", "the nearest is 'stem'"},
        {START END "[widths]\nstem.cnov=3\n", "a.cfg:10: ", "the nearest is 'stem.conv'"},
        {START END "[widths]\nstem.conv=0\n", "a.cfg:10: ", "from 1 to 16384"},
        {START "stride=1\n" END, "a.cfg:7: ", "already set on line 6"},
        {START "size=3.5\n" END, "a.cfg:7: ", "whole number"},
        {START "size=\n" END, "a.cfg:7: ", "whole number"},
        {START "size 3\n" END, "a.cfg:7: ", "key=value"},
        {START "activation=gelu\n" END, "a.cfg:7: ", "one of linear, silu"},
        {START "[conv\n" END, "a.cfg:7: ", "not a section header"},
        {START "[conv]\n" END, "a.cfg:7: ", "needs filters="},
        {START "[upsample]\nname=stem\n" END, "a.cfg:7: ", "already named stem"},
        {START "[upsample]\nfrom=-2\n" END, "a.cfg:8: ", "none of the 1 layers above"},
        {START "[upsample]\n[concat]\nfrom=0,1\n" END, "a.cfg:8: ", "cannot join a 32x32 map to a 16x16 one"},
        {START "[conv]\nfilters=16\n[shortcut]\nfrom=0,1\n" END, "a.cfg:9: ", "channels"},
        {START "[yolo]\nanchors=3,4,5\n", "a.cfg:7: ", "has 3 numbers"},
        {START END "[upsample]\n", "a.cfg:9: ", "must be the last"},
        {START, "a.cfg: ", "no [yolo]"},
        {"[net]\nwidth_multiple=0,5\n", "a.cfg:2: ", "with a point"},
        {"\r\n# comment\r\nsize=32\r\n", "a.cfg:3: ", "before any [section]"},
        {"[conv]\nfilters=8\n", "a.cfg:1: ", "starts with [net]"},
        {"", "a.cfg: ", "no [sections]"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assert_null(build(cfg_parse(faults[i][0], "a.cfg", &error), 1));
        assert_contains(error.message, faults[i][1]);
        assert_contains(error.message, faults[i][2]);
    }
}

static void typed_text_reads_as_clean_text_does(void **state) {
    (void)state;
    const char *typed = "\xEF\xBB\xBF; mine\r\n [ Net ] # first\r\nSize = 32\r\n\r\n[CONV]\r\n\tname=\"stem\"\r\n"
                        "filters\xC2\xA0= 8.0 ; few\rstride=2\nbatch_normalize=Yes\n[yolo]\nanchors=[3, 4]";
    Model *model = build_file(scratch_text("typed.cfg", typed), 1),
          *clean = build_file(scratch_text("clean.cfg", START END), 1);
    assert_int_equal(model->size, 32);
    assert_int_equal(model->graph.node_count, clean->graph.node_count);
    assert_int_equal(model->graph.value_count, clean->graph.value_count);
    assert_memory_equal(&model->graph.heads, &clean->graph.heads, sizeof(Heads));
    assert_int_equal(shape_of(model, "stem").width, 16);
    model_free(model);
    model_free(clean);
}

static void a_variant_states_only_its_differences(void **state) {
    (void)state;
    scratch_text("base.cfg", START "[conv]\nname=deep\nfilters=16\n" END);
    scratch_text("wide.cfg", "[net]\nbase=base.cfg\nwidth_multiple=2\n[conv]\nname=deep\nfilters=24\n");
    Model *model = build_file(
        scratch_text("pruned.cfg", "[net]\nbase=wide.cfg\n[yolo]\nanchors=5,6\n[widths]\nstem.conv=13\n"), 1);
    assert_int_equal(shape_of(model, "stem").channels, 13);
    assert_int_equal(shape_of(model, "deep").channels, 48);
    assert_true(model->size == 32 && model->graph.heads.anchors[1] == 6);

    assert_null(strstr(model->cfg, "base="));
    Model *again = build(cfg_parse(model->cfg, "stored", &error), 1);
    require(again, &error);
    assert_string_equal(again->cfg, model->cfg);
    assert_int_equal(again->graph.value_count, model->graph.value_count);
    model_free(again);
    model_free(model);
}

static void errors_name_the_file_among_bases(void **state) {
    (void)state;
    scratch_text("good.cfg", START END);
    scratch_text("bad.cfg", START "sise=3\n" END);
    static const char *const faults[][2] = {
        {"[net]\nbase=bad.cfg\n", "bad.cfg:7: "},
        {"[net]\nbase=good.cfg\n[conv]\nname=stem\nsise=3\n", "top.cfg:5: "},
        {"[net]\nbase=good.cfg\n[conv]\nname=stme\nsize=3\n", "top.cfg:3: "},
        {"[net]\nbase=good.cfg\n[wdiths]\n", "top.cfg:3: "},
        {"[net]\nbase=absent.cfg\n", "top.cfg:2: its base"},
        {"[net]\nbase=top.cfg\n", "name each other"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assert_null(build(cfg_read(scratch_text("top.cfg", faults[i][0]), &error), 1));
        assert_contains(error.message, faults[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_five_sizes_match_yolov5),         cmocka_unit_test(errors_name_the_line_and_the_cause),
        cmocka_unit_test(typed_text_reads_as_clean_text_does), cmocka_unit_test(a_variant_states_only_its_differences),
        cmocka_unit_test(errors_name_the_file_among_bases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
