#include "tests/support/torch_writer.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdint.h>
#include <string.h>
#include <zip.h>

typedef struct {
    FILE *pickle;
    zip_t *zip;
    int storage_count;
} Saver;

json_t *torch_object(const char *class_name) {
    return json_pack("{ss}", "__class__", class_name);
}

json_t *torch_view(Type type, json_t *storage, int offset, json_t *sides, json_t *strides) {
    return json_pack("{si so si so so}", "__type__", type, "storage", storage, "offset", offset, "sides", sides,
                     "strides", strides);
}

static void add_entry(zip_t *zip, const char *name, const void *bytes, size_t size) {
    zip_source_t *source = zip_source_buffer(zip, size ? duplicate(bytes, size, 1) : NULL, size, 1);
    zip_int64_t index = zip_file_add(zip, name, source, ZIP_FL_OVERWRITE);
    if (index < 0 || zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0)
        abort();
}

void zip_put(const char *path, const char *name, const void *bytes, size_t size) {
    zip_t *zip = zip_open(path, ZIP_CREATE, NULL);
    add_entry(zip, name, bytes, size);
    if (zip_close(zip) != 0)
        abort();
}

static void put_word(Saver *saver, char opcode, int32_t word) {
    fputc(opcode, saver->pickle);
    fwrite(&word, sizeof word, 1, saver->pickle);
}

static void put_text(Saver *saver, const char *text) {
    put_word(saver, 'X', (int32_t)strlen(text));
    fputs(text, saver->pickle);
}

static void put_global(Saver *saver, const char *name) {
    const char *dot = strrchr(name, '.');
    fprintf(saver->pickle, "c%.*s\n%s\n", (int)(dot - name), name, dot + 1);
}

static void put(Saver *saver, const json_t *value);

static void put_view(Saver *saver, const json_t *view) {
    static const char *const storages[TYPE_U8 + 1] = {"torch.FloatStorage", "torch.BFloat16Storage",
                                                      "torch.HalfStorage", "torch.DoubleStorage", "torch.ByteStorage"};
    Type type = (Type)json_integer_value(json_object_get(view, "__type__"));
    const json_t *numbers = json_object_get(view, "storage");
    size_t count = json_array_size(numbers);
    void *bytes = allocate(count, type_size(type));
    for (size_t i = 0; i < count; i++)
        type_store(type, bytes, i, json_number_value(json_array_get(numbers, i)));
    char *entry = text_format("best/data/%d", saver->storage_count++);
    add_entry(saver->zip, entry, bytes, count * type_size(type));
    put_global(saver, "torch._utils._rebuild_tensor_v2");
    fputs("((", saver->pickle);
    put_text(saver, "storage");
    put_global(saver, storages[type]);
    put_text(saver, strrchr(entry, '/') + 1);
    put_text(saver, "cpu");
    put_word(saver, 'J', (int32_t)count);
    fputs("tQ", saver->pickle);
    put(saver, json_object_get(view, "offset"));
    put(saver, json_object_get(view, "sides"));
    put(saver, json_object_get(view, "strides"));
    fputs("\x89NtR", saver->pickle);
    free(entry);
    free(bytes);
}

// A key such as "#3" stands for the number 3.
static void put_dictionary(Saver *saver, const json_t *dictionary) {
    const char *class_name = json_string_value(json_object_get(dictionary, "__class__")), *key;
    if (class_name) {
        put_global(saver, class_name);
        fputs(")\x81", saver->pickle);
    }
    fputs("}(", saver->pickle);
    json_t *member;
    json_object_foreach((json_t *)dictionary, key, member) {
        if (key[0] == '#')
            put_word(saver, 'J', (int32_t)strtol(key + 1, NULL, 10));
        else
            put_text(saver, key);
        put(saver, member);
    }
    fputs(class_name ? "ub" : "u", saver->pickle);
}

static void put(Saver *saver, const json_t *value) {
    if (json_object_get(value, "__type__")) {
        put_view(saver, value);
    } else if (json_is_object(value)) {
        put_dictionary(saver, value);
    } else if (json_is_array(value)) {
        fputs("](", saver->pickle);
        for (size_t i = 0; i < json_array_size(value); i++)
            put(saver, json_array_get(value, i));
        fputc('e', saver->pickle);
    } else if (json_is_string(value)) {
        put_text(saver, json_string_value(value));
    } else if (json_is_integer(value)) {
        put_word(saver, 'J', (int32_t)json_integer_value(value));
    } else if (json_is_real(value)) {
        union {
            double number;
            uint64_t bits;
        } real = {.number = json_real_value(value)};
        fputc('G', saver->pickle);
        for (int shift = 56; shift >= 0; shift -= 8)
            fputc((uint8_t)(real.bits >> shift), saver->pickle);
    } else {
        fputs(json_is_null(value) ? "N" : json_is_true(value) ? "\x88" : "\x89", saver->pickle);
    }
}

void torch_save(const json_t *root, const char *path) {
    char *bytes;
    size_t size;
    Saver saver = {.pickle = open_memstream(&bytes, &size), .zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL)};
    fputs("\x80\x02", saver.pickle);
    put(&saver, root);
    fputc('.', saver.pickle);
    fclose(saver.pickle);
    add_entry(saver.zip, "best/data.pkl", bytes, size);
    free(bytes);
    if (zip_close(saver.zip) != 0)
        abort();
}
