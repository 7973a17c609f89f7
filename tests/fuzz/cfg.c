// A cfg, ours or darknet's, alone or as changes to a base, through to its graph.
#include "nn/blocks/blocks.h"
#include "nn/blocks/darknet.h"
#include "tests/fuzz/harness.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <stdlib.h>
#include <string.h>

static const char *path;

void fuzz_prepare(void) {
    path = scratch_path("input.cfg");
    scratch_text("small.cfg", small_cfg);
    seed_text(small_cfg);
    seed_text(
        "[net]\nbase=small.cfg\nactivation='leaky'\n[ca]\nname=look\nafter=stage2\n[se]\nname=weigh\nafter=down4\n"
        "[spp]\nreplace=pool4\nfilters=32\n[conv]\nname=down4\ndeformable=1\n[widths]\nstem.conv=5\n");
    seed_text("[net]\nsize=64\n[focus]\nfilters=8\n[csp]\nfilters=8\nrepeats=2\n[shortcut]\nfrom=-1, 0\n"
              "[maxpool]\nsize=2\nstride=2\n[yolo]\nfrom=1, -1\nanchors=[3,5], [10,14] # a comment\n");
    // Sections without keys.
    seed_text("[net]\nbase=small.cfg\n[widths]\n");
    seed_text("[net]\nwidth=8\nheight=8\n[dropout]\n[convolutional]\n[yolo]\n");
    seed_file("tests/darknet/tiny.cfg");
    seed_file("tests/darknet/csp.cfg");
}

// Without the values, which may rightly take gigabytes.
static void build_graph(Cfg *cfg) {
    Error error;
    Graph graph = {0};
    DarknetInput input;
    int classes = 2, size;
    if (!cfg_is_darknet(cfg))
        network_build(cfg, classes, &graph, &size, &error);
    else if (darknet_class_count(cfg, &classes, &error) && darknet_read_input(cfg, &input, &error))
        darknet_build(cfg, input, classes, &graph, &error);
    graph_free(&graph);
}

void fuzz_one(const char *bytes, size_t size) {
    if (may_name_other_folders(bytes, size))
        return;
    overwrite(path, bytes, size);
    Error error = {""};
    Cfg *cfg = cfg_read(path, &error);
    expect(cfg || *error.message, "a refusal has a message");
    if (!cfg)
        return;
    free(cfg_print(cfg));
    build_graph(cfg);
    cfg_free(cfg);
}
