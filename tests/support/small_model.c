#include "tests/support/small_model.h"

#include <stdio.h>
#include <stdlib.h>

const char small_cfg[] = "[net]\nsize=640\ndepth_multiple=0.5\nwidth_multiple=0.25\n"
                         "[conv]\nname=stem\nfilters=32\nsize=6\nstride=2\npad=2\n"
                         "[c3]\nname=stage2\nfilters=32\nrepeats=4\n"
                         "[conv]\nname=down4\nfilters=64\nsize=3\nstride=2\n"
                         "[sppf]\nname=pool4\nfilters=32\nsize=5\n"
                         "[upsample]\nname=up2\nstride=2\n"
                         "[concat]\nname=join2\nfrom=up2, stage2\n"
                         "[c3]\nname=out2\nfilters=32\nrepeats=1\nshortcut=0\n"
                         "[yolo]\nname=detect\nfrom=out2, pool4\nanchors=3,5,  10,14\n";

Model *model_of_text(const char *cfg, int class_count, uint64_t seed) {
    Error error;
    Model *model = model_from_text(cfg, "test", class_count, NULL, &error);
    if (!model) {
        fprintf(stderr, "%s\n", error.message);
        abort();
    }
    model_initialize(model, seed);
    return model;
}

float *values_named(const Model *model, const char *name) {
    int index = graph_find_parameter(&model->graph, name);
    return index == NONE ? NULL : model->values + model->graph.parameters[index].offset;
}
