// Builds a graph from a cfg, one block a section.
#include "base/memory.h"
#include "base/text.h"
#include "nn/blocks/blocks.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

extern const Block block_conv, block_c3, block_sppf, block_upsample, block_maxpool, block_concat, block_shortcut,
    block_yolo, block_focus, block_csp, block_spp, block_se, block_ca;

static const Block *const blocks[] = {
    &block_conv, &block_c3,    &block_sppf, &block_upsample, &block_maxpool, &block_concat, &block_shortcut,
    &block_yolo, &block_focus, &block_csp,  &block_spp,      &block_se,      &block_ca,
};

enum { LONGEST_LAYER_NAME = 40 };

typedef struct {
    Builder builder;
    Activation activation; // [net]'s
    int pixels;
    int *layers, layer_count; // their outputs
    int uses[COUNT_OF(blocks)];
} Network;

static int find_block(const Section *section, Error *error) {
    const char *kinds[COUNT_OF(blocks)];
    for (int i = 0; i < COUNT_OF(blocks); i++) {
        kinds[i] = blocks[i]->kind;
        if (strcmp(kinds[i], section->kind) == 0)
            return i;
    }
    if (strcmp(section->kind, "net") == 0 || strcmp(section->kind, "widths") == 0)
        (void)FAIL_AT(section, error, "a cfg has only one [%s]", section->kind);
    else
        (void)FAIL_AT(section, error, "a model has no section [%.60s]; the nearest is [%s]", section->kind,
                      text_nearest(section->kind, kinds, COUNT_OF(kinds)));
    return NONE;
}

// A layer is named, or counted as in darknet: from 0, or backwards from here.
static bool find_layer(const Network *network, const Entry *from, const char *word, int *tensor, Error *error) {
    const Graph *graph = network->builder.graph;
    double number;
    if (text_to_number(word, &number)) {
        number += number < 0 ? network->layer_count : 0;
        if (!network->layers || number < 0 || number >= network->layer_count || number != floor(number))
            return FAIL_AT(from, error, "from=%s is none of the %d layers above", word, network->layer_count);
        *tensor = network->layers[(int)number];
        return true;
    }
    *tensor = graph_find_tensor(graph, word);
    if (*tensor != NONE)
        return true;
    const char **names = NEW(const char *, network->layer_count);
    for (int i = 0; i < network->layer_count; i++)
        names[i] = graph->tensors[network->layers[i]].name;
    const char *nearest = text_nearest(word, names, network->layer_count);
    free(names);
    return FAIL_AT(from, error, "no layer above is named '%.60s'; the nearest is '%s'", word, nearest ? nearest : "");
}

static bool read_inputs(Network *network, const Block *block, Error *error) {
    Builder *builder = &network->builder;
    const Entry *from = cfg_entry(builder->section, "from");
    builder->inputs[0] = network->layer_count ? network->layers[network->layer_count - 1] : network->pixels;
    builder->input_count = from ? 0 : 1;
    char *copy = text_copy(from ? from->value : ""), *rest = copy;
    bool ok = true;
    for (char *word; ok && from && (word = strtok_r(rest, CFG_LIST_SEPARATORS, &rest));)
        ok = builder->input_count < block->most_inputs
                 ? find_layer(network, from, word, &builder->inputs[builder->input_count++], error)
                 : FAIL_AT(from, error, "[%s] takes at most %d in from=", block->kind, block->most_inputs);
    free(copy);
    return ok &&
           (builder->input_count >= block->least_inputs ||
            FAIL_AT(builder->section, error, "[%s] needs at least %d in from=", block->kind, block->least_inputs));
}

// An unnamed layer is counted among its own kind, so that inserting another kind renames nothing.
static bool read_name(Network *network, int block, Name *name, Error *error) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    Section *section = network->builder.section;
    const Entry *entry = cfg_entry(section, "name");
    double number;
    *name = entry ? name_of("%s", entry->value) : name_of("%s_%d", section->kind, network->uses[block]++);
    if (entry && (!*entry->value || entry->value[strspn(entry->value, letters)] ||
                  strlen(entry->value) > LONGEST_LAYER_NAME || text_to_number(entry->value, &number)))
        return FAIL_AT(entry, error, "a name has 1 to %d ASCII letters, digits, _ and -, and is not a number",
                       LONGEST_LAYER_NAME);
    return graph_find_tensor(network->builder.graph, name->text) == NONE ||
           FAIL_AT(section, error, "a layer above is already named %s", name->text);
}

static bool build_layer(Network *network, Section *section, Error *error) {
    Builder *builder = &network->builder;
    int index = find_block(section, error);
    if (index == NONE)
        return false;
    if (builder->graph->heads.level_count)
        return FAIL_AT(section, error, "[yolo] must be the last layer");
    const Block *block = blocks[index];
    Name name;
    builder->section = section;
    builder->activation = network->activation;
    builder->sized_by_input = false;
    if (!read_name(network, index, &name, error) || !read_inputs(network, block, error) ||
        (block->activates && !read_activation(section, "activation", &builder->activation, error)))
        return false;
    builder->layer = name.text;
    int output = block->build(builder);
    builder->layer = "";
    // A misspelt key explains a failure better than its effect does.
    if (!cfg_check_read(section, error) || builder->failed)
        return false;
    if (output != NONE) {
        memcpy(builder->graph->tensors[output].name, name.text, NAME_SIZE);
        APPEND(network->layers, network->layer_count, output);
    }
    return true;
}

static bool start_network(Network *network, Section *net, int *size, Error *error) {
    Builder *builder = &network->builder;
    if (strcmp(net->kind, "net") != 0)
        return FAIL_AT(net, error, "a model's cfg starts with [net], not [%.60s]", net->kind);
    *size = 640;
    if (!cfg_integer(net, "size", 8, MOST_INPUT_SIDE, size, error) ||
        !cfg_number(net, "depth_multiple", 0.01, 4, &builder->depth_multiple, error) ||
        !cfg_number(net, "width_multiple", 0.001, 4, &builder->width_multiple, error) ||
        !read_activation(net, "activation", &network->activation, error) || !cfg_check_read(net, error))
        return false;
    builder->section = net;
    network->pixels = build_input(builder, *size, *size);
    return true;
}

bool network_build(Cfg *cfg, int class_count, Graph *graph, int *size, Error *error) {
    Section *widths = cfg_find(cfg, "widths");
    Network network = {
        .builder = {.graph = graph, .widths = widths, .depth_multiple = 1, .width_multiple = 1, .error = error},
        .activation = ACTIVATION_SILU};
    *graph = (Graph){.heads.class_count = class_count};
    bool ok = start_network(&network, cfg->sections, size, error);
    for (int i = 1; ok && i < cfg->section_count; i++)
        ok = &cfg->sections[i] == widths || build_layer(&network, &cfg->sections[i], error);
    free(network.layers);
    return ok && (graph->heads.level_count || FAIL(error, "%s: has no [yolo] section", cfg->sections->file)) &&
           (!widths || cfg_check_read(widths, error));
}
