// Cfgs that insert and swap layers of their base, and what becomes of the base's weights.
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/transfer.h"
#include "tests/support/engines.h"
#include "tests/support/scratch.h"

#include <string.h>

static Error error;

static Model *build(const char *path, int class_count) {
    Cfg *cfg = cfg_read(path, &error);
    Model *model = cfg ? model_build(cfg, class_count, NULL, &error) : NULL;
    cfg_free(cfg);
    return model;
}

static Model *variant_of(const char *base, const char *changes) {
    char *text = text_format("[net]\nbase=base.cfg\n%s", changes);
    scratch_text("base.cfg", base);
    Model *model = build(scratch_text("variant.cfg", text), 2);
    free(text);
    return model;
}

static size_t parameters_of(const char *path) {
    Model *model = build(path, 80);
    require(model, &error);
    size_t count = model_summary(model, model->size).parameters;
    model_free(model);
    return count;
}

static void the_papers_cfgs_add_what_their_modules_hold(void **state) {
    (void)state;
    size_t plain = 7235389, attention = (512 + 1 + 2) * 16 + 2 * (16 + 1) * 512;
    size_t neck = 27 * (9 * (128 + 256) + 2);
    size_t backbone = 27 * (9 * (32 + 64 + 128 + 256 + 32 + 2 * 64 + 3 * 128 + 256) + 11);
    assert_int_equal(parameters_of("cfg/orchard.cfg"), plain + 2 * 512 * 32);
    assert_int_equal(parameters_of("cfg/zanthoxylum-ca.cfg"), plain + attention);
    assert_int_equal(parameters_of("cfg/zanthoxylum-dcn-neck.cfg"), plain + neck);
    assert_int_equal(parameters_of("cfg/zanthoxylum-dcn-backbone.cfg"), plain + backbone);
    assert_int_equal(parameters_of("cfg/zanthoxylum.cfg"), plain + attention + neck);
}

static const char wired[] = "[net]\nsize=16\n[conv]\nname=a\nfilters=8\n[conv]\nname=b\nfilters=8\n"
                            "[conv]\nname=c\nfrom=a\nfilters=8\nsize=3\n"
                            "[concat]\nname=d\nfrom=B, c, 0, 1, 2, -1, -2, -3\n[yolo]\nanchors=4,4\n";

static void assert_variant_has(const char *changes, const char *text) {
    Model *model = variant_of(wired, changes);
    require(model, &error);
    assert_contains(model->cfg, text);
    model_free(model);
}

static void a_new_layer_takes_over_the_readers(void **state) {
    (void)state;
    assert_variant_has("[se]\nname=x\nafter=b\n", "filters=8\n\n[se]\nname=x\n\n[conv]\nname=c\nfrom=a\n");
    assert_variant_has("[se]\nname=x\nafter=b\n", "from=x, c, 0, 2, 3, -1, -2, -4\n");
    assert_variant_has("[se]\nname=x\nafter=b\n[ca]\nname=y\nafter=x\n", "from=y, c, 0, 3, 4, -1, -2, -5\n");
    assert_variant_has("[se]\nname=x\nafter=a\n[yolo]\nanchors=5,6\n", "anchors=5,6\n");
    assert_variant_has("[c3]\nreplace=c\nfilters=16\n", "[c3]\nname=c\nfrom=a\nfilters=16\n\n");
    assert_variant_has("[ca]\nreplace=c\nname=x\n", "from=B, x, 0, 1, 2, -1, -2, -3\n");
}

static void slips_are_named(void **state) {
    (void)state;
    static const char *const faults[][2] = {
        {"[se]\nafter=b\n", "variant.cfg:4: a layer with after= needs a name="},
        {"[se]\nname=x\nafter=bb\n", "variant.cfg:5: the base has no layer with name=bb; the nearest is 'b'"},
        {"[se]\nreplace=\n", "variant.cfg:4: the base has no layer"},
        {"[se]\nname=x\nafter=a\nreplace=b\n", "not both"},
        {"[se]\nname=a\nafter=b\n", "already named a"},
        {"[spp]\nreplace=b\n", "variant.cfg:3: layer b: [spp] needs filters="},
        {"[spp]\nreplace=b\nfilters=8\nsizes=9,5\n", "sizes= takes odd numbers that rise"},
        {"[spp]\nreplace=b\nfilters=8\nsizes=4\n", "sizes= takes odd numbers"},
        {"[se]\nname=x\nafter=b\n[widths]\nx.fc2=5\n", "a gate of 5 channels cannot scale 8"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        assert_null(variant_of(wired, faults[i][0]));
        assert_contains(error.message, faults[i][1]);
    }
}

// Rewriting all of it, word by word, would take minutes.
static void a_huge_list_of_inputs_is_refused_at_once(void **state) {
    (void)state;
    enum { WORDS = 500000 };
    char *list = NEW(char, 2 * WORDS + 1);
    for (int i = 0; i < 2 * WORDS; i++)
        list[i] = i % 2 ? ',' : 'a';
    char *base = text_format("[net]\n[conv]\nname=a\nfilters=8\n[concat]\nfrom=%s\n[yolo]\nanchors=4,4\n", list);
    double start = clock_seconds();
    assert_null(variant_of(base, "[se]\nname=x\nafter=a\n"));
    assert_contains(error.message, "base.cfg:6: [concat] takes at most 8 in from=");
    assert_true(clock_seconds() - start < 5);
    free(base);
    free(list);
}

static Readings heads_of(const Model *model) {
    EngineOptions options = selftest_options(PURPOSE_HEADS, TYPE_F64);
    Device *device = reference_open();
    Readings readings;
    require(readings_take(device, model, &options, &readings, &error), &error);
    device->close(device);
    return readings;
}

// Returns the variant, with the source's weights.
static Model *assert_starts_unchanged(const Model *source, const char *changes) {
    Model *model = variant_of(source->cfg, changes);
    require(model, &error);
    model_initialize(model, 7);
    require(model_transfer(model, source, "source", &error), &error);
    Readings actual = heads_of(model), expected = heads_of(source);
    require(readings_agree(&actual, &expected, 1e-6, &error), &error);
    readings_free(&actual);
    readings_free(&expected);
    return model;
}

static void pretrained_outputs_survive_new_blocks(void **state) {
    (void)state;
    static const char *const changes[] = {
        "[se]\nname=x\nafter=pool8\n",
        "[ca]\nname=x\nafter=stage4\n",                            // read by a convolution and a concat
        "[se]\nname=x\nafter=lateral8\n[ca]\nname=y\nafter=up4\n", // gated twice
        "[ca]\nname=x\nafter=out8\n",                              // read by a head
        "[conv]\nname=reduce8\ndeformable=1\n[c3]\nname=stage4\ndeformable=1\n[se]\nname=x\nafter=out4\n",
        "[focus]\nreplace=stem\nfilters=8\n[spp]\nreplace=pool8\nfilters=32\n",
    };
    Model *source = selftest_model("", 2, &error);
    for (int i = 0; i < COUNT_OF(changes); i++) {
        Model *model = assert_starts_unchanged(source, changes[i]);
        // Gates that the source already has are loaded, and nothing is doubled again.
        selftest_scramble(model);
        model_free(assert_starts_unchanged(model, "[ca]\nname=z\nafter=down4\n"));
        model_free(model);
    }
    model_free(source);
}

static void new_blocks_learn_from_their_start(void **state) {
    (void)state;
    static const char *const names[] = {"x.fc2.weight", "y.conv_h.weight", "y.conv_w.weight",
                                        "reduce8.conv.offset.weight"};
    Model *source = selftest_model("", 2, &error);
    Model *model =
        assert_starts_unchanged(source, "[se]\nname=x\nafter=pool8\nreduction=2\n[ca]\nname=y\nafter=stage4\n"
                                        "[conv]\nname=reduce8\ndeformable=1\n");
    Device *device = cpu_open(1, NULL, &error);
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    Engine *engine = engine_create(device, model, &options, &error);
    float *gradients = NEW(float, model->graph.value_count);
    require(engine && selftest_feed(engine, model, &options, 0, &error) && engine_run(engine, &error) &&
                engine_save(engine, STORE_GRADIENTS, gradients, &error),
            &error);
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Parameter *parameter = &model->graph.parameters[graph_find_parameter(&model->graph, names[i])];
        size_t moving = 0, count = shape_count(parameter->shape);
        for (size_t j = parameter->offset; j < parameter->offset + count; j++) {
            assert_true(model->values[j] == 0);
            moving += gradients[j] != 0;
        }
        assert_true(moving > count / 5);
    }
    free(gradients);
    engine_free(engine);
    device->close(device);
    model_free(model);
    model_free(source);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_papers_cfgs_add_what_their_modules_hold),
        cmocka_unit_test(a_new_layer_takes_over_the_readers),
        cmocka_unit_test(slips_are_named),
        cmocka_unit_test(a_huge_list_of_inputs_is_refused_at_once),
        cmocka_unit_test(pretrained_outputs_survive_new_blocks),
        cmocka_unit_test(new_blocks_learn_from_their_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
