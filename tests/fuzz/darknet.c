// Darknet's three files in one input, parted by zero bytes: the cfg, the names and the weights.
#include "nn/blocks/darknet.h"
#include "base/memory.h"
#include "nn/formats/darknet_file.h"
#include "tests/fuzz/harness.h"
#include "tests/support/scratch.h"

#include <string.h>

enum { HEADER_SIZE = 20, MOST_STRETCHED_VALUES = 1 << 14 };

static const char *cfg_path, *names_path, *weights_path;

void fuzz_prepare(void) {
    static const char seed[] =
        "[net]\nwidth=32\nheight=16\n[convolutional]\nbatch_normalize=1\nfilters=2\nsize=3\nstride=2\npad=1\n"
        "activation=mish\n[route]\nlayers=-1\ngroups=2\ngroup_id=1\n[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=2\n"
        "[shortcut]\nfrom=-3\n[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
        "[yolo]\nmask=1\nanchors=4,5, 7,9\nclasses=2\nnum=2\n\0trunk\nperson\n\0"
        "\0\0\0\0\2\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x80\x3f\0\0\0\x3f";
    cfg_path = scratch_path("net.cfg");
    names_path = scratch_path("net.names");
    weights_path = scratch_path("net_final.weights");
    seed_bytes(seed, sizeof seed - 1);
}

static void read_in_each_way(Cfg *cfg, Model *blank) {
    Error error = {""};
    Model *model = darknet_read(weights_path, &error);
    expect(model || *error.message, "a refusal has a message");
    model_free(model);
    if (!blank)
        return;
    model_free(darknet_read_with(weights_path, cfg, &error));
    darknet_load_backbone(blank, weights_path, &error);
}

// Few inputs have the length that their cfg asks for, so the numbers are repeated up to it.
static void stretch(const char *weights, size_t size, size_t value_count) {
    size_t wanted = HEADER_SIZE + value_count * sizeof(float);
    char *bytes = NEW(char, wanted);
    for (size_t i = 0; i < wanted; i++)
        bytes[i] = weights[i < size ? i : HEADER_SIZE + (i - HEADER_SIZE) % (size - HEADER_SIZE)];
    overwrite(weights_path, bytes, wanted);
    free(bytes);
}

void fuzz_one(const char *bytes, size_t size) {
    const char *end = bytes + size, *names = bytes + LESSER(strlen(bytes) + 1, size);
    const char *weights = LESSER(names + strlen(names) + 1, end);
    size_t weights_size = (size_t)(end - weights);
    if (may_name_other_folders(bytes, strlen(bytes)))
        return;
    overwrite(cfg_path, bytes, strlen(bytes));
    overwrite(names_path, names, strlen(names));
    overwrite(weights_path, weights, weights_size);
    Error error;
    int classes;
    Cfg *cfg = cfg_read(cfg_path, &error);
    bool usable = cfg && cfg_is_darknet(cfg) && darknet_class_count(cfg, &classes, &error);
    Model *blank = usable ? model_build(cfg, classes, NULL, &error) : NULL;
    read_in_each_way(cfg, blank);
    if (blank && weights_size > HEADER_SIZE && blank->graph.value_count <= MOST_STRETCHED_VALUES) {
        stretch(weights, weights_size, blank->graph.value_count);
        read_in_each_way(cfg, blank);
    }
    model_free(blank);
    cfg_free(cfg);
}
