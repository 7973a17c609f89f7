#include "nn/formats/yolov5_file.h"

#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/torch_file.h"
#include "nn/formats/yolov5_layers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_MODULES = 20000 };

typedef struct {
    TorchFile *file;
    const Pickled *network, *layers; // the whole model's object, and the dictionary of its layers
    YoloLayers described;
    Model *model;
    bool *loaded; // for each parameter
    int modules_seen;
    bool in_focus; // the layer that is being loaded is a Focus
} Import;

static bool is_class(const Pickled *value, const char *name) {
    return strcmp(pickled_class_name(value), name) == 0;
}

static const Pickled *part_of(const Pickled *module, const char *name) {
    return pickled_get(pickled_get(module, "_modules"), name);
}

// The cfg's word for an activation module, or NULL.
static const char *activation_word(const Pickled *module) {
    if (is_class(module, "LeakyReLU"))
        return pickled_number(pickled_get(module, "negative_slope")) == 0.1 ? "leaky" : NULL;
    return is_class(module, "SiLU") ? "silu" : is_class(module, "Hardswish") ? "hardswish" : NULL;
}

// Releases differ in these, and the yaml does not say.
static void find_activations(Import *import) {
    YoloLayers *described = &import->described;
    const Pickled *stem = pickled_value(import->layers, 0);
    const char *word = activation_word(part_of(is_class(stem, "Focus") ? part_of(stem, "conv") : stem, "act"));
    described->activation = word ? word : "silu";
    for (int i = 0; i < described->count; i++)
        if (described->layers[i].kind == MODULE_CSP)
            described->layers[i].join_activation = activation_word(part_of(pickled_value(import->layers, i), "act"));
}

static bool find_network(Import *import, Error *error) {
    const Pickled *root = torch_root(import->file), *network = pickled_get(root, "ema");
    network = network ? network : pickled_get(root, "model");
    network = network ? network : root;
    if (text_starts_with(pickled_class(network), "ultralytics."))
        return FAIL(error, "is a model of the ultralytics package (YOLOv8 or later, or an anchor-free YOLOv5u), which "
                           "Espalier cannot run; use a YOLOv5 v6 or v7 file, such as yolov5s.pt");
    if (is_class(network, "SegmentationModel") || is_class(network, "ClassificationModel"))
        return FAIL(error, "is a YOLOv5 %s; Espalier reads only detection models", pickled_class_name(network));
    import->network = network;
    import->layers = pickled_get(pickled_get(pickled_get(network, "_modules"), "model"), "_modules");
    if (!import->layers)
        return FAIL(error, "holds no whole YOLOv5 model (a bare state_dict does not describe its network); give the "
                           "best.pt or last.pt that training left");
    if (!yolo_layers_read(pickled_get(network, "yaml"), &import->described, error))
        return false;
    if (pickled_entry_count(import->layers) != import->described.count)
        return FAIL(error, "has %d layers, but its yaml lists %d", pickled_entry_count(import->layers),
                    import->described.count);
    find_activations(import);
    return true;
}

// The yaml's anchors and class count may be stale. The Detect module's are true, with anchors in cells.
static bool read_heads(Import *import, Heads *heads, Error *error) {
    const YoloLayers *described = &import->described;
    const YoloLayer *last = &described->layers[described->count - 1];
    const Pickled *detect = pickled_value(import->layers, described->count - 1);
    TorchTensor anchors;
    if (!pickled_integer(pickled_get(detect, "nc"), 1, MOST_CLASSES, &heads->class_count))
        return FAIL(error, "its Detect layer has no class count from 1 to %d", MOST_CLASSES);
    if (!torch_tensor(pickled_get(pickled_get(detect, "_buffers"), "anchors"), &anchors) || anchors.sides[0] != 1 ||
        anchors.sides[1] != last->source_count || anchors.sides[2] > MOST_ANCHORS || anchors.sides[3] != 2)
        return FAIL(error, "its Detect layer does not have 1 to %d anchors for each level", MOST_ANCHORS);
    if (!torch_read(import->file, &anchors, heads->anchors, error))
        return false;
    heads->level_count = last->source_count;
    heads->anchor_count = anchors.sides[2];
    for (int level = 0; level < heads->level_count; level++) {
        heads->strides[level] = described->layers[last->sources[level]].total_stride;
        for (int i = 0; i < 2 * heads->anchor_count; i++)
            heads->anchors[level * 2 * heads->anchor_count + i] *= (float)heads->strides[level];
    }
    return true;
}

// The size that it was trained at, where the file records it; otherwise that of the official models.
static int input_size(const Import *import, const Heads *heads) {
    int stride = heads->strides[heads->level_count - 1], size = stride >= 64 ? 1280 : 640;
    pickled_integer(pickled_get(pickled_get(torch_root(import->file), "opt"), "imgsz"), 1, MOST_INPUT_SIDE, &size);
    return ROUND_UP(size, stride);
}

// A list until v6.1, then a dictionary by number. YAML turns a name such as 7 into a number.
static char *class_name(const Pickled *names, int index) {
    const Pickled *name = pickled_item(names, index);
    for (int i = 0, key; !name && i < pickled_entry_count(names); i++)
        if (pickled_integer(pickled_key(names, i), index, index, &key))
            name = pickled_value(names, i);
    if (*pickled_text(name))
        return text_format("%.1000s", pickled_text(name));
    return text_format("%.15g", name && name->kind == PICKLED_NUMBER ? name->number : index);
}

static Model *build(const Import *import, const Heads *heads, const char *path, Error *error) {
    char **names = NEW(char *, heads->class_count);
    for (int i = 0; i < heads->class_count; i++)
        names[i] = class_name(pickled_get(import->network, "names"), i);
    char *cfg = yolo_layers_print(&import->described, heads, input_size(import, heads));
    Model *model = model_from_text(cfg, path, heads->class_count, names, error);
    for (int i = 0; i < heads->class_count; i++)
        free(names[i]);
    free(names);
    free(cfg);
    return model;
}

// From PyTorch's (filters, inputs, height, width) to ours.
static void move_inputs_last(int axes[4]) {
    int inputs = axes[1];
    axes[1] = axes[2];
    axes[2] = axes[3];
    axes[3] = inputs;
}

// Focus stacks a 2x2 block's pixels into channels, column by column. Ours are taps of a window twice as wide.
static void unstack_focus(float *values, Shape shape) {
    float *stacked = duplicate(values, shape_count(shape), sizeof *values);
    for (size_t tap = 0; tap < shape_rows(shape); tap++) {
        size_t line = tap / shape.width, column = tap % shape.width;
        size_t source = 4 * (line / 2 * (shape.width / 2) + column / 2) + 2 * (column % 2) + line % 2;
        memcpy(values + tap * shape.channels, stacked + source * shape.channels, shape.channels * sizeof *values);
    }
    free(stacked);
}

static bool load_tensor(Import *import, const Pickled *value, const char *name, Error *error) {
    const Graph *graph = &import->model->graph;
    int index = graph_find_parameter(graph, name);
    if (index == NONE && text_ends_with(name, ".conv.bias"))
        return FAIL(error, "was saved fused, without its batch norms; give the .pt file that training left");
    if (index == NONE)
        return FAIL(error, "has the tensor %s, which is not in the YOLOv5 layer that its yaml names", name);
    const Parameter *parameter = &graph->parameters[index];
    TorchTensor tensor;
    if (!torch_tensor(value, &tensor))
        return FAIL(error, "%s is not a floating-point tensor", name);
    if (parameter->role == ROLE_WEIGHT) {
        move_inputs_last(tensor.sides);
        move_inputs_last(tensor.strides);
    }
    Shape shape = parameter->shape;
    bool stacked = import->in_focus && parameter->role == ROLE_WEIGHT;
    if (stacked)
        shape = (Shape){shape.batch, shape.height / 2, shape.width / 2, 4 * shape.channels};
    const int *found = tensor.sides, wanted[] = {shape.batch, shape.height, shape.width, shape.channels};
    if (memcmp(found, wanted, sizeof wanted) != 0)
        return FAIL(error,
                    "%s is %dx%dx%dx%d, but its yaml makes it %dx%dx%dx%d; a model that another tool has pruned or "
                    "altered cannot be read",
                    name, found[0], found[1], found[2], found[3], wanted[0], wanted[1], wanted[2], wanted[3]);
    import->loaded[index] = torch_read(import->file, &tensor, import->model->values + parameter->offset, error);
    if (!import->loaded[index])
        error_prefix(error, "%s", name);
    else if (stacked)
        unstack_focus(import->model->values + parameter->offset, parameter->shape);
    return import->loaded[index];
}

// The yaml does not show everything: a fork may have changed an activation, or what a module holds.
static bool check_module(const Import *import, const Pickled *module, const char *name, Error *error) {
    static const char *const known[] = {"Conv",       "Conv2d",    "BatchNorm2d", "SyncBatchNorm", "BottleneckCSP",
                                        "SPP",        "C3",        "SPPF",        "Bottleneck",    "Sequential",
                                        "ModuleList", "MaxPool2d", "Upsample",    "Concat",        "Detect"};
    const Pickled *epsilon = pickled_get(module, "eps");
    if (epsilon && fabs(pickled_number(epsilon) - 0.001) > 1e-9)
        return FAIL(error, "%s has an epsilon of %g, not YOLOv5's 0.001", name, pickled_number(epsilon));
    const char *own = is_class(module, "BottleneckCSP") ? NULL : activation_word(part_of(module, "act"));
    if (own && strcmp(own, import->described.activation) != 0)
        return FAIL(error, "%s has another activation than the first layer, which Espalier cannot import", name);
    if (activation_word(module))
        return true;
    for (int i = 0; i < COUNT_OF(known); i++)
        if (is_class(module, known[i]))
            return true;
    return FAIL(error, "%s is a %s module, which Espalier cannot import; it reads plain YOLOv5 detectors", name,
                pickled_class_name(module));
}

static bool is_bookkeeping(const char *key) {
    return strcmp(key, "num_batches_tracked") == 0 || strcmp(key, "anchors") == 0 || strcmp(key, "anchor_grid") == 0;
}

// The limit on a name's length bounds the recursion, and the count of modules bounds a walk through shared ones.
static bool load_module(Import *import, const Pickled *module, const char *name, Error *error) {
    static const char *const groups[] = {"_parameters", "_buffers", "_modules"};
    if (!check_module(import, module, name, error))
        return false;
    for (int group = 0; group < COUNT_OF(groups); group++) {
        const Pickled *members = pickled_get(module, groups[group]);
        for (int i = 0; i < pickled_entry_count(members); i++) {
            const char *key = pickled_text(pickled_key(members, i));
            const Pickled *member = pickled_value(members, i);
            char inner[NAME_SIZE];
            if (++import->modules_seen > MOST_MODULES ||
                snprintf(inner, sizeof inner, "%s.%.100s", name, key) >= NAME_SIZE)
                return FAIL(error, "its modules are nested too deeply, or are over the limit of %d parts",
                            MOST_MODULES);
            if (!member || is_bookkeeping(key))
                continue;
            bool nested = group == COUNT_OF(groups) - 1;
            if (!(nested ? load_module(import, member, inner, error) : load_tensor(import, member, inner, error)))
                return false;
        }
    }
    return true;
}

static bool load_layers(Import *import, Error *error) {
    const Graph *graph = &import->model->graph;
    import->loaded = NEW(bool, graph->parameter_count);
    for (int i = 0; i < import->described.count; i++) {
        const YoloLayer *layer = &import->described.layers[i];
        const Pickled *module = pickled_value(import->layers, i);
        import->in_focus = layer->kind == MODULE_FOCUS && is_class(module, "Focus");
        if (!load_module(import, import->in_focus ? part_of(module, "conv") : module, layer->name, error))
            return false;
    }
    for (int i = 0; i < graph->parameter_count; i++)
        if (!import->loaded[i])
            return FAIL(error, "lacks the tensor %s, which its yaml calls for", graph->parameters[i].name);
    return true;
}

Model *yolov5_read(const char *path, Error *error) {
    Import *import = NEW(Import, 1);
    Heads heads = {0};
    import->file = torch_open(path, error);
    if (import->file && find_network(import, error) && read_heads(import, &heads, error))
        import->model = build(import, &heads, path, error);
    else
        error_prefix(error, "%s", path);
    Model *model = import->model;
    if (model && !load_layers(import, error)) {
        error_prefix(error, "%s", path);
        model_free(model);
        model = NULL;
    }
    if (import->file)
        torch_close(import->file);
    free(import->loaded);
    free(import);
    return model;
}
