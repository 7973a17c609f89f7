// A model file or a checkpoint, with its checksum and its header's length mended so that changes get past them.
#include "base/memory.h"
#include "nn/formats/model_file.h"
#include "tests/fuzz/harness.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { LENGTH_SIZE = 8, DIGITS = 8 };

static const char *path;

void fuzz_prepare(void) {
    path = scratch_path("model.safetensors");
    Model *model = model_of_text("[net]\nsize=32\n[conv]\nname=a\nfilters=8\nstride=2\n[yolo]\nanchors=3,5\n", 1, 1);
    Error error;
    Extras extras = {.state = (char[]){"{}"}, .buffer_count = 1, .buffers = {model->values}};
    expect(checkpoint_write(model, &extras, path, &error), error.message);
    seed_file(path);
    for (int i = 0; i < model->graph.node_count; i++)
        if (node_may_be_int8(&model->graph.nodes[i]))
            model_set_spreads(model, i, (Spread[8]){{-1, 2, 0.5f}});
    expect(model_write(model, path, &error), error.message);
    seed_file(path);
    model_free(model);
}

static void mend_checksum(char *bytes, size_t size) {
    static const char key[] = "\"checksum\":\"crc32:";
    char *found = size > DIGITS ? memmem(bytes, size - DIGITS, key, strlen(key)) : NULL, sum[DIGITS + 1];
    if (!found)
        return;
    memset(found + strlen(key), '0', DIGITS);
    snprintf(sum, sizeof sum, "%08x", (unsigned)crc32_z(0, (const Bytef *)bytes, size));
    memcpy(found + strlen(key), sum, DIGITS);
}

// The header ends with its last tensor's offsets and some padding.
static void mend_length(char *bytes, size_t size) {
    const char *end = size > LENGTH_SIZE ? strstr(bytes + LENGTH_SIZE, "]}}") : NULL;
    if (!end)
        return;
    uint64_t length = (uint64_t)(end + 3 + strspn(end + 3, " ") - bytes) - LENGTH_SIZE;
    memcpy(bytes, &length, LENGTH_SIZE);
}

void fuzz_one(const char *bytes, size_t size) {
    char *mended = duplicate(bytes, size + 1, 1);
    mend_length(mended, size);
    mend_checksum(mended, size);
    overwrite(path, mended, size);
    free(mended);
    Error error = {""};
    Model *model = model_read(path, &error);
    expect(model || *error.message, "a refusal has a message");
    if (!model)
        return;
    model_free(model);
    Extras extras;
    model_free(checkpoint_read(path, &extras, &error));
    extras_free(&extras);
}
