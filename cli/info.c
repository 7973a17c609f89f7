#include "base/memory.h"
#include "cli/command.h"
#include "cli/models.h"
#include "nn/formats/model_file.h"
#include "nn/layers.h"

#include <string.h>

static json_t *layers_json(const Layer *layers, int count) {
    json_t *list = json_array();
    for (const Layer *layer = layers; layer < layers + count; layer++)
        json_array_append_new(list, json_pack("{ss ss si si si sI sf}", "name", layer->name, "kind", layer->kind,
                                              "height", layer->shape.height, "width", layer->shape.width, "filters",
                                              layer->shape.channels, "parameters", (json_int_t)layer->parameters,
                                              "gflops", layer->gflops));
    return list;
}

static void print_as_json(const Model *model, int size, const Layer *layers, int count) {
    const Heads *heads = &model->graph.heads;
    json_t *classes = json_array(), *strides = json_array(), *anchors = json_array();
    for (int i = 0; i < heads->class_count; i++)
        json_array_append_new(classes, json_text(model->class_names[i]));
    const float *anchor = heads->anchors;
    for (int level = 0; level < heads->level_count; level++) {
        json_t *pairs = json_array();
        for (int i = 0; i < heads->anchor_count; i++, anchor += 2)
            json_array_append_new(pairs, json_pack("[ff]", anchor[0], anchor[1]));
        json_array_append_new(anchors, pairs);
        json_array_append_new(strides, json_integer(heads->strides[level]));
    }
    Summary summary = model_summary(model, size);
    print_json(json_pack("{sI sf si si sI si so so so so}", "parameters", (json_int_t)summary.parameters, "gflops",
                         summary.gflops, "channels", summary.channels, "size", size, "bytes",
                         (json_int_t)model_file_size(model), "int8_convolutions", model_int8_count(model), "classes",
                         classes, "strides", strides, "anchors", anchors, "layers", layers_json(layers, count)));
}

static void print_layers(const Layer *layers, int count) {
    int width = (int)strlen("layer");
    for (int i = 0; i < count; i++)
        width = GREATER(width, (int)strlen(layers[i].name));
    printf("%-*s  %-9s %18s %11s %8s\n", width, "layer", "kind", "output", "parameters", "GFLOPs");
    for (const Layer *layer = layers; layer < layers + count; layer++)
        printf("%-*s  %-9s %4d x %4d x %4d %11zu %8.3f\n", width, layer->name, layer->kind, layer->shape.height,
               layer->shape.width, layer->shape.channels, layer->parameters, layer->gflops);
}

static void print_summary(const Model *model, int size) {
    enum { MOST_NAMES = 10 };
    const Heads *heads = &model->graph.heads;
    Summary summary = model_summary(model, size);
    printf("\nparameters  %zu (%.1f MB as a float32 model file)\n", summary.parameters,
           1e-6 * (double)model_file_size(model));
    int width, height;
    bool stretched = model_input_shape(model, size, &width, &height);
    printf("GFLOPs      %.2f at %d x %d%s\n", summary.gflops, width, height,
           stretched ? ", to which photos are stretched" : "");
    if (model->spreads)
        printf("int8        %d convolutions, on a CPU that has it\n", model_int8_count(model));
    printf("channels    %d\nclasses     %d", summary.channels, heads->class_count);
    for (int i = 0; i < LESSER(heads->class_count, MOST_NAMES); i++)
        printf("%s%s", i ? ", " : ": ", model->class_names[i]);
    puts(heads->class_count > MOST_NAMES ? ", ... (--json lists all)" : "");
    const float *anchor = heads->anchors;
    for (int level = 0; level < heads->level_count; level++) {
        printf("%-12sstride %d:", level ? "" : "anchors", heads->strides[level]);
        for (int i = 0; i < heads->anchor_count; i++, anchor += 2)
            printf(" %.4gx%.4g", anchor[0], anchor[1]);
        putchar('\n');
    }
}

static bool describe(const Model *model, int size, bool json, Error *error) {
    int count;
    Layer *layers = model_check_size(model, size, error) ? model_layers(model, size, &count, error) : NULL;
    if (!layers)
        return false;
    if (json) {
        print_as_json(model, size, layers, count);
    } else {
        print_layers(layers, count);
        print_summary(model, size);
    }
    free(layers);
    return true;
}

static bool run(Parser *parser, Error *error) {
    int classes = 0, size = 0;
    double width = 0;
    bool json = false;
    option_integer(parser, "classes", &classes, 1, MOST_CLASSES,
                   "the class count, for a cfg (default: 80, or a darknet cfg's own)");
    width_option(parser, &width);
    option_integer(parser, "size", &size, 1, MOST_INPUT_SIDE, "the input's long side (default: the model's)");
    option_flag(parser, "json", &json, "print the result as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    Model *model = open_model_or_cfg(parser->arguments[0], classes, width, error);
    bool ok = model && describe(model, size ? size : model->size, json, error);
    model_free(model);
    return ok;
}

const Command command_info = {"info", "MODEL|CFG", "list a model's layers, size and cost", run};
