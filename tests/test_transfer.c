#include "base/files.h"
#include "base/text.h"
#include "nn/transfer.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Error error;

static Model *variant(const char *old, const char *new, int class_count, uint64_t seed) {
    const char *place = strstr(small_cfg, old);
    char *cfg = text_format("%.*s%s%s", (int)(place - small_cfg), small_cfg, new, place + strlen(old));
    Model *model = model_of_text(cfg, class_count, seed);
    free(cfg);
    return model;
}

// What a transfer logs. The caller frees it.
static char *transfer(Model *model, const Model *source) {
    const char *path = scratch_path("log");
    FILE *log = fopen(path, "w");
    int saved = dup(STDERR_FILENO);
    dup2(fileno(log), STDERR_FILENO);
    bool ok = model_transfer(model, source, "source.pt", &error);
    dup2(saved, STDERR_FILENO);
    close(saved);
    fclose(log);
    assert_true(ok);
    return file_read_text(path, 1 << 20, &error);
}

// Parameters whose names start with `fresh` are as they began, and all others are the source's.
static void check_transfer(Model *model, Model *source, const char *fresh, const char *message) {
    Model *before = model_copy(model);
    char *log = transfer(model, source);
    assert_contains(log, message);
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const char *name = model->graph.parameters[i].name;
        assert_memory_equal(values_named(model, name),
                            values_named(text_starts_with(name, fresh) ? before : source, name),
                            shape_count(model->graph.parameters[i].shape) * sizeof(float));
    }
    free(log);
    model_free(before);
    model_free(model);
    model_free(source);
}

static void the_same_network_is_loaded_whole(void **state) {
    (void)state;
    check_transfer(variant("", "", 2, 0), variant("", "", 2, 1), "none", "Loaded 84 of 84 tensors from source.pt");
}

static void heads_for_other_classes_stay_fresh(void **state) {
    (void)state;
    check_transfer(variant("", "", 3, 0), variant("", "", 80, 1), "detect", "80 classes, not 3: detect\n");
    // Two anchors of 5 + 1 fields are as wide as one of 5 + 7.
    check_transfer(variant("", "", 7, 0), variant("3,5,", "1,1, 2,2, 3,5,", 1, 1), "detect", "not 7: detect\n");
}

static void layers_after_an_inserted_one_are_loaded(void **state) {
    (void)state;
    const char *inserted = "[conv]\nname=extra\nfilters=64\n[sppf]";
    check_transfer(variant("[sppf]", inserted, 2, 0), variant("", "", 2, 1), "extra", "absent there: extra\n");
    check_transfer(variant("", "", 2, 0), variant("[sppf]", inserted, 2, 1), "none", "absent from the cfg: extra\n");
    check_transfer(variant("repeats=4", "repeats=6", 2, 0), variant("", "", 2, 1), "stage2.m.2", "part of stage2\n");
    check_transfer(variant("size=3", "size=5", 2, 0), variant("", "", 2, 1), "down4.conv",
                   "shape there: part of down4\n");
}

static void check_refusal(Model *source, const char *cause) {
    Model *model = variant("", "", 2, 0), *before = model_copy(model);
    assert_false(model_transfer(model, source, "source.pt", &error));
    assert_contains(error.message, cause);
    assert_memory_equal(model->values, before->values, model->graph.value_count * sizeof(float));
    model_free(before);
    model_free(model);
    model_free(source);
}

static void useless_sources_are_refused(void **state) {
    (void)state;
    check_refusal(variant("width_multiple=0.25", "width_multiple=0.5", 2, 1), "source.pt: is of another width");
    check_refusal(variant("[yolo]", "[widths]\ndown4.conv=13\n[yolo]", 2, 1), "source.pt: is pruned");
    check_refusal(model_of_text("[net]\n[conv]\nfilters=8\n[yolo]\nanchors=4,4\n", 2, 1), "shares no layer");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_network_is_loaded_whole),
        cmocka_unit_test(heads_for_other_classes_stay_fresh),
        cmocka_unit_test(layers_after_an_inserted_one_are_loaded),
        cmocka_unit_test(useless_sources_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
