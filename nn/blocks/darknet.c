// Builds a graph of our ops from a darknet cfg.
#include "nn/blocks/darknet.h"

#include "base/memory.h"
#include "base/text.h"
#include "nn/blocks/groups.h"

#include <math.h>
#include <string.h>

typedef struct {
    int output, stride;
    DarknetHead head;
} Level;

typedef struct {
    Builder builder;
    Section *next; // the section after the one being built, or NULL
    int pixels;
    int *layers, layer_count; // their outputs; NONE for a head and its [yolo], which no layer may read
    Level levels[MOST_LEVELS];
    int level_count;
    bool head_is_open; // the last layer was a head's convolution
} Darknet;

Name darknet_conv_name(int layer) {
    return name_of("conv_%d", layer);
}

static int output_of(Darknet *darknet, int layer) {
    int tensor = layer < 0 ? darknet->pixels : darknet->layers[layer];
    if (tensor == NONE)
        builder_fail(&darknet->builder, "it reads layer %d, which is a [yolo] or its head; [route] to an earlier one",
                     layer);
    return tensor;
}

static int previous(Darknet *darknet) {
    return output_of(darknet, darknet->layer_count - 1);
}

// Layers are counted from 0, or backwards from here.
static int read_layers(Darknet *darknet, const char *key, int *tensors, int most) {
    Builder *builder = &darknet->builder;
    float numbers[MOST_OPERANDS];
    int count = 0;
    if (!builder->failed)
        builder->failed = !cfg_numbers(builder->section, key, numbers, most, &count, builder->error);
    if (!count)
        builder_fail(builder, "[%s] needs %s=", builder->section->kind, key);
    for (int i = 0; i < count && !builder->failed; i++) {
        float layer = numbers[i] < 0 ? numbers[i] + (float)darknet->layer_count : numbers[i];
        if (layer < 0 || layer >= (float)darknet->layer_count || layer != floorf(layer))
            builder_fail(builder, "%s=%g is none of the %d layers above", key, numbers[i], darknet->layer_count);
        else
            tensors[i] = output_of(darknet, (int)layer);
    }
    return builder->failed ? 0 : count;
}

static Activation activation_of(Builder *builder, Activation otherwise) {
    static const char *const words[] = {"linear", "leaky", "mish", "swish", "logistic", "relu"};
    static const Activation meanings[] = {ACTIVATION_LINEAR, ACTIVATION_LEAKY,   ACTIVATION_MISH,
                                          ACTIVATION_SILU,   ACTIVATION_SIGMOID, ACTIVATION_RELU};
    _Static_assert(COUNT_OF(words) == COUNT_OF(meanings), "each word has a meaning");
    int choice = NONE;
    Error later;
    if (!cfg_choice(builder->section, "activation", words, COUNT_OF(words), &choice,
                    builder->failed ? &later : builder->error))
        builder->failed = true;
    return choice == NONE ? otherwise : meanings[choice];
}

// Levels go from fine to coarse, whatever their order in the cfg.
static void add_level(Darknet *darknet, Level level) {
    int place = darknet->level_count++;
    for (; place > 0 && darknet->levels[place - 1].stride > level.stride; place--)
        darknet->levels[place] = darknet->levels[place - 1];
    darknet->levels[place] = level;
}

// Our heads are logits, so the logistic that new_coords=1 leaves to this convolution is part of decoding.
static int build_head(Darknet *darknet, int x, bool plain) {
    Builder *builder = &darknet->builder;
    DarknetHead head;
    cfg_entry(builder->section, "filters");
    if (builder->failed || (builder->failed = !darknet_read_head(darknet->next, &head, builder->error)))
        return NONE;
    if (!plain)
        builder_fail(builder,
                     "before a [yolo], Espalier takes only size=1 and stride=1, without groups or batch_normalize");
    if (builder->activation != (head.new_coords ? ACTIVATION_SIGMOID : ACTIVATION_LINEAR))
        builder_fail(builder, "before a [yolo] with new_coords=%d it needs activation=%s", head.new_coords,
                     head.new_coords ? "logistic" : "linear");
    if (darknet->level_count == MOST_LEVELS)
        builder_fail(builder, "a model has at most %d [yolo] sections", MOST_LEVELS);
    if (darknet->level_count && head.anchor_count != darknet->levels->head.anchor_count)
        builder_fail(builder, "its [yolo] has %d anchors and an earlier one %d; Espalier needs as many in every mask=",
                     head.anchor_count, darknet->levels->head.anchor_count);
    int stride = stride_of(builder, x), filters = head.anchor_count * (BOX_FIELDS + builder->graph->heads.class_count);
    int y =
        build_conv(builder, name_of("conv"), x, filters, (Attributes){.size = 1, .stride = 1, .precise = true}, true);
    if (!builder->failed)
        add_level(darknet, (Level){y, stride, head});
    darknet->head_is_open = true;
    return y;
}

static int build_convolutional(Darknet *darknet) {
    Builder *builder = &darknet->builder;
    int x = previous(darknet);
    Attributes window = {.size = read_integer(builder, "size", 1, 15, 1)};
    window.stride = read_integer(builder, "stride", 1, 8, 1);
    window.pad = read_integer(builder, "padding", 0, window.size - 1, 0);
    if (read_integer(builder, "pad", 0, 15, 0)) // a switch, whatever the number
        window.pad = window.size / 2;
    int groups = read_integer(builder, "groups", 1, MOST_FILTERS, 1);
    bool normalized = read_integer(builder, "batch_normalize", 0, 1, 0) | read_integer(builder, "cbn", 0, 1, 0);
    builder->activation = activation_of(builder, ACTIVATION_SIGMOID);
    if (darknet->next && strcmp(darknet->next->kind, "yolo") == 0)
        return build_head(darknet, x, window.size == 1 && window.stride == 1 && groups == 1 && !normalized);
    return build_convolution(builder, x, groups, window, normalized);
}

// With groups, it takes one part of each of its layers.
static int build_route(Darknet *darknet) {
    Builder *builder = &darknet->builder;
    int groups = read_integer(builder, "groups", 1, MOST_OPERANDS, 1);
    int chosen = read_integer(builder, "group_id", 0, groups - 1, 0);
    int inputs[MOST_OPERANDS] = {0}, count = read_layers(darknet, "layers", inputs, MOST_OPERANDS);
    for (int i = 0; groups > 1 && i < count; i++) {
        int channels = width_of(builder, inputs[i]), widths[MOST_OPERANDS], parts[MOST_OPERANDS];
        if (channels % groups)
            builder_fail(builder, "groups=%d does not divide a layer of %d channels", groups, channels);
        for (int part = 0; part < groups; part++)
            widths[part] = channels / groups;
        build_split(builder, (Attributes){.groups = groups}, inputs[i], widths, groups, parts);
        inputs[i] = parts[chosen];
    }
    return count > 1 ? build_op(builder, OP_CONCAT, (Attributes){0}, inputs, count) : inputs[0];
}

static int build_shortcut(Darknet *darknet) {
    Builder *builder = &darknet->builder;
    Activation activation = activation_of(builder, ACTIVATION_LINEAR);
    int inputs[MOST_OPERANDS] = {previous(darknet)};
    int count = 1 + read_layers(darknet, "from", inputs + 1, MOST_OPERANDS - 1);
    return build_activation(builder, activation, build_op(builder, OP_ADD, (Attributes){0}, inputs, count));
}

// Its padding= is that of both sides together, and an odd pixel goes last.
static int build_maxpool(Darknet *darknet) {
    Builder *builder = &darknet->builder;
    int x = previous(darknet), stride = read_integer(builder, "stride", 1, 8, 1);
    int size = read_integer(builder, "size", 1, 15, stride);
    int padding = read_integer(builder, "padding", 0, size - 1, size - 1);
    Attributes window = {.size = size, .stride = stride, .pad = padding / 2, .extra_pad = padding % 2};
    return build_op(builder, OP_MAXPOOL, window, &x, 1);
}

static int build_upsample(Darknet *darknet) {
    Builder *builder = &darknet->builder;
    int x = previous(darknet), stride = read_integer(builder, "stride", 1, 8, 2);
    return stride == 1 ? x : build_op(builder, OP_UPSAMPLE, (Attributes){.stride = stride}, &x, 1);
}

// Its head was built with the convolution before it.
static int build_yolo(Darknet *darknet) {
    if (darknet->head_is_open)
        darknet->layers[darknet->layer_count - 1] = NONE;
    else
        builder_fail(&darknet->builder, "a [yolo] must follow a [convolutional]");
    darknet->head_is_open = false;
    return NONE;
}

static const struct {
    const char *kind;
    int (*build)(Darknet *darknet);
} kinds[] = {{"convolutional", build_convolutional},
             {"route", build_route},
             {"shortcut", build_shortcut},
             {"maxpool", build_maxpool},
             {"upsample", build_upsample},
             {"dropout", previous},
             {"yolo", build_yolo}};

static bool check_keys_read(const Section *section, Error *error) {
    for (int i = 0; i < section->entry_count; i++) {
        const Entry *entry = &section->entries[i];
        if (!entry->read)
            return FAIL_AT(entry, error,
                           "Espalier lacks the key '%.60s' of darknet's [%s]; the nearest that it has is '%s'",
                           entry->key, section->kind,
                           text_nearest(entry->key, (const char *const *)section->asked, section->asked_count));
    }
    return true;
}

static bool build_layer(Darknet *darknet, Section *section, Error *error) {
    Builder *builder = &darknet->builder;
    int kind = 0, number = darknet->layer_count;
    while (kind < COUNT_OF(kinds) && strcmp(kinds[kind].kind, section->kind) != 0)
        kind++;
    if (kind == COUNT_OF(kinds))
        return FAIL_AT(section, error,
                       "Espalier lacks darknet's [%.60s] as a layer; it has [convolutional], [route], [shortcut], "
                       "[maxpool], [upsample], [dropout] and [yolo]",
                       section->kind);
    if (!darknet_check_keys(section, error))
        return false;
    Name name =
        kinds[kind].build == build_convolutional ? darknet_conv_name(number) : name_of("%s_%d", section->kind, number);
    builder->section = section;
    builder->layer = name.text;
    int output = kinds[kind].build(darknet);
    builder->layer = "";
    if (builder->failed || !check_keys_read(section, error))
        return false;
    // A layer that only passes another on leaves it its name.
    if (output != NONE && !builder->graph->tensors[output].name[0])
        memcpy(builder->graph->tensors[output].name, name.text, NAME_SIZE);
    APPEND(darknet->layers, darknet->layer_count, output);
    return true;
}

static void set_heads(const Darknet *darknet, Graph *graph) {
    Heads *heads = &graph->heads;
    heads->level_count = darknet->level_count;
    heads->anchor_count = darknet->levels->head.anchor_count;
    size_t sides = 2 * (size_t)heads->anchor_count;
    for (int index = 0; index < darknet->level_count; index++) {
        const Level *level = &darknet->levels[index];
        graph->outputs[index] = level->output;
        heads->strides[index] = level->stride;
        heads->centre_spans[index] = level->head.span;
        heads->exponential_sizes[index] = !level->head.new_coords;
        memcpy(heads->anchors + index * sides, level->head.anchors, sides * sizeof(float));
    }
}

bool darknet_build(Cfg *cfg, DarknetInput input, int class_count, Graph *graph, Error *error) {
    Section *end = cfg->sections + cfg->section_count;
    Section *widths = strcmp(end[-1].kind, "widths") == 0 ? --end : NULL;
    Darknet darknet = {
        .builder = {.graph = graph, .section = cfg->sections, .widths = widths, .error = error, .darknet = true}};
    *graph = (Graph){.heads.class_count = class_count};
    darknet.pixels = build_input(&darknet.builder, input.width, input.height);
    bool ok = true;
    for (Section *section = cfg->sections + 1; ok && section < end; section++) {
        darknet.next = section + 1 < end ? section + 1 : NULL;
        ok = build_layer(&darknet, section, error);
    }
    free(darknet.layers);
    set_heads(&darknet, graph);
    return ok &&
           (darknet.level_count ||
            FAIL(error, "%s: has no [yolo] section, so it is no detector", cfg->sections->file)) &&
           (!widths || cfg_check_read(widths, error));
}
