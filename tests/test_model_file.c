#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "nn/formats/safetensors.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Error error;

static Model *sample_model(void) {
    Model *model = model_of_text(small_cfg, 2, 1);
    free(model->class_names[1]);
    model->class_names[1] = text_copy("花椒 \"checksum\":\"crc32:00000000\"\n");
    model->split = text_copy("{\"val\": [\"a.jpg\"]}");
    model->size = 96;
    model->graph.heads.anchors[2] = 1 / 3.0F;
    return model;
}

static char *written(const Model *model, const char *path, size_t *size) {
    assert_true(model_write(model, path, &error));
    return file_read(path, 1 << 20, size, &error);
}

static void assert_refused(const char *path, const char *cause) {
    assert_null(model_read(path, &error));
    assert_contains(error.message, path);
    assert_contains(error.message, cause);
}

static void a_model_comes_back_whole(void **state) {
    (void)state;
    const char *path = scratch_path("whole.safetensors");
    Model *model = sample_model();
    size_t size, second_size;
    char *bytes = written(model, path, &size);
    assert_int_equal(size, model_file_size(model));
    Model *back = model_read(path, &error);
    assert_non_null(back);
    assert_string_equal(back->cfg, model->cfg);
    assert_string_equal(back->split, model->split);
    assert_string_equal(back->class_names[1], model->class_names[1]);
    assert_int_equal(back->size, 96);
    assert_memory_equal(&back->graph.heads, &model->graph.heads, sizeof(Heads));
    assert_memory_equal(back->values, model->values, model->graph.value_count * sizeof(float));
    char *again = written(back, path, &second_size);
    assert_int_equal(second_size, size);
    assert_memory_equal(again, bytes, size);
    free(again);
    free(bytes);
    model_free(back);
    model_free(model);
}

// As the format's own description has it: a length, JSON, then tensors that fill the rest without gaps.
static void the_layout_is_that_of_safetensors(void **state) {
    (void)state;
    Model *model = sample_model();
    size_t size, length, end = 0;
    char *bytes = written(model, scratch_path("layout.safetensors"), &size);
    memcpy(&length, bytes, 8);
    assert_int_equal(length % 8, 0);
    json_t *header = json_loadb(bytes + 8, length, 0, NULL), *value;
    const char *key;
    json_object_foreach(json_object_get(header, "__metadata__"), key, value) assert_true(json_is_string(value));
    json_object_del(header, "__metadata__");
    json_object_foreach(header, key, value) {
        json_int_t first, last;
        assert_int_equal(json_unpack(value, "{s[II]}", "data_offsets", &first, &last), 0);
        assert_int_equal(first, end);
        assert_memory_equal(bytes + 8 + length + first, values_named(model, key), last - first);
        end = (size_t)last;
    }
    assert_int_equal(8 + length + end, size);
    json_t *stem = json_pack("{ss s[iiii] s[ii]}", "dtype", "F32", "shape", 8, 6, 6, 3, "data_offsets", 0, 3456);
    assert_true(json_equal(json_object_get(header, "stem.conv.weight"), stem));
    json_decref(stem);
    json_decref(header);
    free(bytes);
    model_free(model);
}

static void any_changed_byte_is_caught(void **state) {
    (void)state;
    const char *path = scratch_path("changed.safetensors");
    Model *model = model_of_text("[net]\n[conv]\nfilters=8\n[yolo]\nanchors=4,4\n", 1, 0);
    size_t size;
    char *bytes = written(model, path, &size);
    FILE *file = fopen(path, "r+b");
    for (size_t i = 0; i < size; i++) {
        char changed = (char)(bytes[i] ^ 1 << i % 8);
        assert_int_equal(pwrite(fileno(file), &changed, 1, (off_t)i), 1);
        assert_refused(path, i + 1 == size ? "checksum is wrong" : "");
        assert_int_equal(pwrite(fileno(file), bytes + i, 1, (off_t)i), 1);
    }
    assert_int_equal(ftruncate(fileno(file), (off_t)size + 1), 0);
    assert_refused(path, "checksum is wrong");
    for (size_t kept = size; kept-- > 0;) {
        assert_int_equal(ftruncate(fileno(file), (off_t)kept), 0);
        assert_refused(path, kept ? "cut short" : "empty");
    }
    fclose(file);
    free(bytes);
    model_free(model);
}

static void a_checkpoint_is_also_a_model(void **state) {
    (void)state;
    const char *path = scratch_path("last.safetensors");
    Model *model = sample_model(), *first = model_of_text(small_cfg, 2, 2), *second = model_of_text(small_cfg, 2, 3);
    size_t size = model->graph.value_count * sizeof(float);
    Extras extras = {.state = "epoch=3\n", .buffer_count = 2, .buffers = {first->values, second->values}}, back;
    assert_true(checkpoint_write(model, &extras, path, &error));
    Model *resumed = checkpoint_read(path, &back, &error), *plain = model_read(path, &error);
    assert_string_equal(back.state, extras.state);
    assert_int_equal(back.buffer_count, 2);
    assert_memory_equal(back.buffers[0], first->values, size);
    assert_memory_equal(back.buffers[1], second->values, size);
    assert_memory_equal(resumed->values, model->values, size);
    assert_memory_equal(plain->values, model->values, size);
    extras_free(&back);

    assert_true(model_write(model, path, &error));
    assert_null(checkpoint_read(path, &back, &error));
    assert_contains(error.message, "not a checkpoint");
    Model *models[] = {model, first, second, resumed, plain};
    for (int i = 0; i < COUNT_OF(models); i++)
        model_free(models[i]);
}

// Each of these files has a right checksum.
static void spreads_come_back_and_are_checked(void **state) {
    (void)state;
    const char *path = scratch_path("int8.safetensors");
    Model *model = sample_model();
    int stem = 0;
    while (!node_may_be_int8(&model->graph.nodes[stem]))
        stem++;
    Spread spreads[] = {{0, 1, 0.5F}, {-0.25F, 7, 2}, {0, 0, 0}};
    model_set_spreads(model, stem, spreads);
    Model *copy = model_copy(model);
    assert_true(model_write(copy, path, &error));
    Model *back = model_read(path, &error);
    assert_int_equal(model_int8_count(back), 1);
    assert_memory_equal(back->spreads[stem], spreads, sizeof spreads);
    model_set_spreads(back, stem, NULL);
    assert_null(back->spreads);
    const Spread unsound[] = {{1, 2, 1}, {-2, -1, -1}, {0, INFINITY, 0}, {NAN, 1, 0}, {0, 1, NAN}};
    for (int i = 0; i < COUNT_OF(unsound); i++) {
        model->spreads[stem][2] = unsound[i];
        assert_true(model_write(model, path, &error));
        assert_refused(path, "row 2 of the tensor int8/stem.conv.weight");
    }
    model_free(back);
    model_free(copy);
    model_free(model);
}

static void wrong_metadata_is_named(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"format", "pt", "not an Espalier model"},
        {"format_version", "2", "format version 2"},
        {"class_names", "[1]", "'class_names'"},
        {"anchors", "[1,2]", "'anchors'"},
        {"anchors", "[1,2,3,-4]", "'anchors'"},
        {"input_size", "98", "'input_size'"},
        {"cfg", "[net]\nbase=yolov5n.cfg\n", "its cfg:2"},
        {"split", "{}", "lacks the tensor stem.conv.weight"},
    };
    const char *path = scratch_path("metadata.safetensors");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        SafetensorsWriter writer = safetensors_begin(
            json_pack("{ss ss ss ss ss ss ss}", "format", "espalier", "format_version", "1", "cfg", small_cfg,
                      "class_names", "[\"a\"]", "anchors", "[1,2,3,4]", "input_size", "64", cases[i][0], cases[i][1]));
        assert_true(safetensors_write(&writer, path, &error));
        safetensors_end(&writer);
        assert_refused(path, cases[i][2]);
    }
}

static void other_files_are_refused_by_kind(void **state) {
    (void)state;
    assert_refused(scratch_path("absent.pt"), "No such file");
    assert_refused(scratch_path(""), "is a folder");
    assert_refused("cfg/yolov5n.cfg", "is a cfg");
    assert_refused(scratch_text("a.pt", "version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
    assert_refused(scratch_text("b.pt", "<!DOCTYPE html><title>Not found</title>"), "web page");
    assert_refused(scratch_text("c.pt", "\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19.\x80\2"), "before 1.6");
    assert_refused(scratch_text("d.pt", "PK\3\4 and then nothing of use"), "cut short");
}

static void a_failed_write_leaves_the_old_file(void **state) {
    (void)state;
    const char *path = scratch_path("kept.safetensors");
    Model *model = sample_model();
    assert_true(model_write(model, path, &error));
    model->class_names[0][0] = '\xE9';
    assert_false(model_write(model, path, &error));
    assert_contains(error.message, "UTF-8");
    Model *back = model_read(path, &error);
    assert_string_equal(back->class_names[0], "0");
    model_free(back);
    model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_comes_back_whole),          cmocka_unit_test(the_layout_is_that_of_safetensors),
        cmocka_unit_test(any_changed_byte_is_caught),        cmocka_unit_test(a_checkpoint_is_also_a_model),
        cmocka_unit_test(spreads_come_back_and_are_checked), cmocka_unit_test(wrong_metadata_is_named),
        cmocka_unit_test(other_files_are_refused_by_kind),   cmocka_unit_test(a_failed_write_leaves_the_old_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
