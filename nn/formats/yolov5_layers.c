#include "nn/formats/yolov5_layers.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { MOST_FILTERS = 1 << 16, MOST_REPEATS = 256, LARGEST_KERNEL = 64, LARGEST_STRIDE = 1024 };

static const struct {
    const char *module, *section;
    int most_arguments;
} kinds[] = {
    [MODULE_CONV] = {"Conv", "conv", 4},       [MODULE_C3] = {"C3", "c3", 2},
    [MODULE_SPPF] = {"SPPF", "sppf", 2},       [MODULE_UPSAMPLE] = {"nn.Upsample", "upsample", 3},
    [MODULE_CONCAT] = {"Concat", "concat", 1}, [MODULE_DETECT] = {"Detect", "yolo", 3},
    [MODULE_FOCUS] = {"Focus", "focus", 2},    [MODULE_CSP] = {"BottleneckCSP", "csp", 2},
    [MODULE_SPP] = {"SPP", "spp", 2},
};

// Leaves the target alone if the argument is absent or None, which YAML delivers as a word.
static bool optional(const Pickled *arguments, int index, int least, int most, int *target) {
    const Pickled *value = pickled_item(arguments, index);
    return !value || value->kind == PICKLED_NONE || strcmp(pickled_text(value), "None") == 0 ||
           pickled_integer(value, least, most, target);
}

static bool has_bottlenecks(ModuleKind kind) {
    return kind == MODULE_C3 || kind == MODULE_CSP;
}

static bool read_pools(const Pickled *sizes, YoloLayer *layer) {
    layer->pool_count = pickled_length(sizes);
    bool ok = !sizes || (layer->pool_count > 0 && layer->pool_count <= COUNT_OF(layer->pools));
    for (int i = 0; ok && i < layer->pool_count; i++)
        ok = pickled_integer(pickled_item(sizes, i), 1, LARGEST_KERNEL, &layer->pools[i]);
    return ok;
}

static bool read_arguments(const Pickled *arguments, YoloLayer *layer) {
    bool has_filters = pickled_integer(pickled_item(arguments, 0), 1, MOST_FILTERS, &layer->filters);
    // Further arguments that only state the usual groups and dilation of 1 change nothing.
    for (int i = kinds[layer->kind].most_arguments, one; i < pickled_length(arguments); i++)
        if (has_bottlenecks(layer->kind) && i > 2 ? pickled_number(pickled_item(arguments, i)) != 0.5
                                                  : !optional(arguments, i, 1, 1, &one))
            return false;
    switch (layer->kind) {
    case MODULE_CONV:
        return has_filters && optional(arguments, 1, 1, LARGEST_KERNEL, &layer->size) &&
               optional(arguments, 2, 1, LARGEST_KERNEL, &layer->stride) &&
               optional(arguments, 3, 0, LARGEST_KERNEL, &layer->pad);
    case MODULE_FOCUS:
        return has_filters && optional(arguments, 1, 1, LARGEST_KERNEL, &layer->size);
    case MODULE_SPP:
        return has_filters && read_pools(pickled_item(arguments, 1), layer);
    case MODULE_C3:
    case MODULE_CSP:
        return has_filters && optional(arguments, 1, 0, 1, &layer->shortcut);
    case MODULE_SPPF:
        layer->size = 5;
        return has_filters && optional(arguments, 1, 1, LARGEST_KERNEL, &layer->size);
    case MODULE_UPSAMPLE:
        return pickled_integer(pickled_item(arguments, 1), 1, LARGEST_KERNEL, &layer->stride) &&
               (pickled_length(arguments) < 3 || strcmp(pickled_text(pickled_item(arguments, 2)), "nearest") == 0);
    case MODULE_CONCAT:
        return layer->filters <= 1; // here the axis
    default:
        return true;
    }
}

// Negative numbers count back from this layer.
static bool read_sources(const Pickled *from, int index, YoloLayer *layer) {
    layer->source_count = GREATER(pickled_length(from), 1);
    int most = layer->kind == MODULE_CONCAT ? MOST_OPERANDS : layer->kind == MODULE_DETECT ? MOST_LEVELS : 1;
    if (layer->source_count > most)
        return false;
    for (int i = 0; i < layer->source_count; i++) {
        int source;
        if (!pickled_integer(pickled_length(from) ? pickled_item(from, i) : from, -GREATER(index, 1), index - 1,
                             &source))
            return false;
        layer->sources[i] = source < 0 ? index + source : source;
    }
    return index > 0 || layer->kind == MODULE_CONV || layer->kind == MODULE_FOCUS;
}

// A row is [from, repeats, module, arguments].
static bool read_layer(const Pickled *row, YoloLayers *network, int index, Error *error) {
    const char *module = pickled_text(pickled_item(row, 2));
    int kind = 0;
    while (kind < COUNT_OF(kinds) && strcmp(module, kinds[kind].module) != 0)
        kind++;
    if (kind == COUNT_OF(kinds))
        return FAIL(error, "layer %d is a %.40s module, which Espalier cannot run; it reads plain YOLOv5 detectors",
                    index, module);
    YoloLayer *layer = &network->layers[index];
    *layer = (YoloLayer){.kind = (ModuleKind)kind, .size = 1, .stride = 1, .pad = NONE, .shortcut = 1};
    if (!read_sources(pickled_item(row, 0), index, layer) || !read_arguments(pickled_item(row, 3), layer) ||
        !pickled_integer(pickled_item(row, 1), 1, has_bottlenecks(layer->kind) ? MOST_REPEATS : 1, &layer->repeats))
        return FAIL(error, "layer %d (%s) has inputs, repeats or arguments that Espalier cannot run", index, module);
    if ((kind == MODULE_DETECT) != (index == network->count - 1))
        return FAIL(error, "is not a detector: its last layer, and no other, must be Detect");
    int before = index ? network->layers[layer->sources[0]].total_stride : 1;
    layer->total_stride =
        kind == MODULE_UPSAMPLE ? before / layer->stride : before * (kind == MODULE_FOCUS ? 2 : layer->stride);
    return (layer->total_stride >= 1 && layer->total_stride <= LARGEST_STRIDE) ||
           FAIL(error, "layer %d (%s) has a stride outside 1 to %d", index, module, LARGEST_STRIDE);
}

static bool feeds_head(const YoloLayers *network, int index) {
    const YoloLayer *detect = &network->layers[network->count - 1];
    for (int i = 0; i < detect->source_count; i++)
        if (detect->sources[i] == index)
            return true;
    return false;
}

static const char *role(const YoloLayers *network, int index, bool in_backbone) {
    const YoloLayer *layer = &network->layers[index];
    switch (layer->kind) {
    case MODULE_CONV:
        if (in_backbone)
            return layer->stride > 1 ? "down" : "conv";
        return layer->stride > 1 ? "reduce" : "lateral";
    case MODULE_FOCUS:
        return "down";
    case MODULE_C3:
    case MODULE_CSP:
        if (in_backbone)
            return "stage";
        return feeds_head(network, index) ? "out" : "merge";
    case MODULE_SPPF:
    case MODULE_SPP:
        return "pool";
    case MODULE_UPSAMPLE:
        return "up";
    default:
        return network->layers[layer->sources[0]].kind == MODULE_UPSAMPLE ? "join" : "rejoin";
    }
}

// Names come from role and stride, not from position, so that they match those of a cfg with layers inserted.
static void name_layer(YoloLayers *network, int index, bool in_backbone) {
    YoloLayer *layer = &network->layers[index];
    if (index == 0 || layer->kind == MODULE_DETECT) {
        snprintf(layer->name, sizeof layer->name, index ? "detect" : "stem");
        return;
    }
    int length =
        snprintf(layer->name, sizeof layer->name, "%s%d", role(network, index, in_backbone), layer->total_stride);
    for (int i = 0, taken = 1; i < index; i++)
        if (strcmp(network->layers[i].name, layer->name) == 0)
            snprintf(layer->name + length, sizeof layer->name - length, "_%d", ++taken);
}

bool yolo_layers_read(const Pickled *yaml, YoloLayers *network, Error *error) {
    const Pickled *backbone = pickled_get(yaml, "backbone"), *head = pickled_get(yaml, "head");
    int backbone_count = pickled_length(backbone);
    network->count = backbone_count + pickled_length(head);
    network->depth_multiple = pickled_number(pickled_get(yaml, "depth_multiple"));
    network->width_multiple = pickled_number(pickled_get(yaml, "width_multiple"));
    if (network->count < 2 || network->count > MOST_YOLO_LAYERS)
        return FAIL(error, "is not a YOLOv5 detector: it has no yaml that lists 2 to %d layers", MOST_YOLO_LAYERS);
    for (int i = 0; i < network->count; i++) {
        const Pickled *row = i < backbone_count ? pickled_item(backbone, i) : pickled_item(head, i - backbone_count);
        if (!read_layer(row, network, i, error))
            return false;
    }
    for (int i = 0; i < network->count; i++)
        name_layer(network, i, i < backbone_count);
    return true;
}

static void print_layer(FILE *stream, const YoloLayers *network, int index) {
    const YoloLayer *layer = &network->layers[index];
    fprintf(stream, "\n[%s]\nname=%s\n", kinds[layer->kind].section, layer->name);
    if (layer->source_count > 1 || layer->sources[0] != index - 1 || layer->kind == MODULE_DETECT) {
        for (int i = 0; i < layer->source_count; i++)
            fprintf(stream, "%s%s", i ? ", " : "from=", network->layers[layer->sources[i]].name);
        fputc('\n', stream);
    }
    if (layer->kind < MODULE_UPSAMPLE)
        fprintf(stream, "filters=%d\n", layer->filters);
    if (layer->size != 1 || layer->kind == MODULE_SPPF || layer->kind == MODULE_FOCUS)
        fprintf(stream, "size=%d\n", layer->size);
    if (layer->stride != 1 || layer->kind == MODULE_UPSAMPLE)
        fprintf(stream, "stride=%d\n", layer->stride);
    if (layer->pad != NONE)
        fprintf(stream, "pad=%d\n", layer->pad);
    for (int i = 0; i < layer->pool_count; i++)
        fprintf(stream, "%s%d%s", i ? ", " : "sizes=", layer->pools[i], i + 1 == layer->pool_count ? "\n" : "");
    if (layer->join_activation)
        fprintf(stream, "join_activation=%s\n", layer->join_activation);
    if (has_bottlenecks(layer->kind))
        fprintf(stream, "repeats=%d\n%s", layer->repeats, layer->shortcut ? "" : "shortcut=0\n");
}

char *yolo_layers_print(const YoloLayers *network, const Heads *heads, int size) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        out_of_memory();
    fprintf(stream, "[net]\nsize=%d\ndepth_multiple=%.9g\nwidth_multiple=%.9g\n", size, network->depth_multiple,
            network->width_multiple);
    if (strcmp(network->activation, "silu") != 0)
        fprintf(stream, "activation=%s\n", network->activation);
    for (int i = 0; i < network->count; i++)
        print_layer(stream, network, i);
    for (int i = 0; i < heads->level_count * heads->anchor_count; i++) {
        const char *gap = i % heads->anchor_count ? ", " : ",  ";
        const float *anchor = heads->anchors + 2 * (size_t)i;
        fprintf(stream, "%s%.9g,%.9g", i ? gap : "anchors=", anchor[0], anchor[1]);
    }
    fputc('\n', stream);
    if (fclose(stream) != 0 || !text)
        out_of_memory();
    return text;
}
