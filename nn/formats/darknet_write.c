#include "nn/formats/darknet_file.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/blocks/darknet.h"
#include "nn/formats/darknet_values.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

static void put_integer(Section *section, const char *key, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    cfg_put(section, key, text);
}

// The shortest text that gives each number back.
static void put_numbers(Section *section, const char *key, const float *numbers, int count) {
    char list[2 * MOST_LEVELS * MOST_ANCHORS * 20] = "", word[20];
    for (int i = 0; i < count; i++) {
        for (int digits = 6; digits <= 9 && (digits == 6 || strtof(word, NULL) != numbers[i]); digits++)
            snprintf(word, sizeof word, "%.*g", digits, numbers[i]);
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? "," : "", word);
    }
    cfg_put(section, key, list);
}

static int output_of(const Graph *graph, const Cfg *cfg, const Section *convolutional) {
    return graph_find_tensor(graph, darknet_conv_name((int)(convolutional - cfg->sections) - 1).text);
}

static int level_of(const Graph *graph, const Cfg *cfg, const Section *yolo) {
    int level = 0, output = output_of(graph, cfg, yolo - 1);
    while (graph->outputs[level] != output)
        level++;
    return level;
}

static void state_filters(const Graph *graph, const Cfg *cfg, Section *section) {
    int output = output_of(graph, cfg, section), filters = graph->tensors[output].shape.channels;
    put_integer(section, "filters", filters);
    const Node *node = &graph->nodes[graph_producer(graph, output)];
    while (node->kind == OP_ACTIVATION || node->kind == OP_BATCHNORM)
        node = &graph->nodes[graph_producer(graph, node->inputs[0])];
    if (node->kind == OP_DEPTHWISE)
        put_integer(section, "groups", filters);
}

// Returns whether the section's anchors are still the model's.
static bool state_classes(const Heads *heads, int level, Section *yolo) {
    DarknetHead stated;
    Error ignored; // the model was built from this section
    darknet_read_head(yolo, &stated, &ignored);
    if (stated.class_count != heads->class_count)
        cfg_drop(yolo, "counters_per_class");
    put_integer(yolo, "classes", heads->class_count);
    bool same = true;
    for (int i = 0; i < 2 * heads->anchor_count; i++)
        same &= stated.anchors[i] == heads->anchors[2 * level * heads->anchor_count + i];
    return same;
}

static void state_anchors(const Heads *heads, int level, Section *yolo) {
    float mask[MOST_ANCHORS];
    for (int i = 0; i < heads->anchor_count; i++)
        mask[i] = (float)(level * heads->anchor_count + i);
    put_numbers(yolo, "mask", mask, heads->anchor_count);
    put_numbers(yolo, "anchors", heads->anchors, 2 * heads->level_count * heads->anchor_count);
    put_integer(yolo, "num", heads->level_count * heads->anchor_count);
}

// A letterboxed input keeps the cfg's proportions too.
static void state_input(const Model *model, Cfg *cfg) {
    DarknetInput input;
    Error ignored;
    darknet_read_input(cfg, &input, &ignored);
    Model shaped = {.graph = model->graph, .stretch_width = input.width, .stretch_height = input.height};
    model_input_shape(&shaped, model->size, &input.width, &input.height);
    put_integer(cfg->sections, "width", input.width);
    put_integer(cfg->sections, "height", input.height);
}

bool darknet_expresses(const Model *model) {
    Error ignored;
    Cfg *cfg = cfg_parse(model->cfg, "its cfg", &ignored);
    bool darknet = cfg && cfg_is_darknet(cfg);
    cfg_free(cfg);
    return darknet;
}

char *darknet_print_cfg(const Model *model) {
    const Graph *graph = &model->graph;
    Error ignored;
    Cfg *cfg = cfg_parse(model->cfg, "its cfg", &ignored);
    cfg_remove(cfg, "widths");
    state_input(model, cfg);
    Section *end = cfg->sections + cfg->section_count;
    bool same_anchors = true;
    for (Section *section = cfg->sections; section < end; section++)
        if (strcmp(section->kind, "convolutional") == 0)
            state_filters(graph, cfg, section);
        else if (strcmp(section->kind, "yolo") == 0)
            same_anchors &= state_classes(&graph->heads, level_of(graph, cfg, section), section);
    for (Section *section = cfg->sections; !same_anchors && section < end; section++)
        if (strcmp(section->kind, "yolo") == 0)
            state_anchors(&graph->heads, level_of(graph, cfg, section), section);
    char *text = cfg_print(cfg);
    cfg_free(cfg);
    return text;
}

bool darknet_check_writable(const Model *model, const char *path, Error *error) {
    if (!darknet_expresses(model))
        return FAIL(error,
                    "%s: only a model that came from a darknet cfg can be written as darknet's files, since "
                    "darknet has no sections for YOLOv5's blocks; export this one as ONNX",
                    path);
    for (int i = 0; i < model->graph.heads.class_count; i++)
        if (!*model->class_names[i] || strpbrk(model->class_names[i], "\r\n"))
            return FAIL(error, "%s: the name of class %d is not one line of text, as a .names file needs", path, i);
    return true;
}

static char *print_names(const Model *model) {
    GString *text = g_string_new(NULL);
    for (int i = 0; i < model->graph.heads.class_count; i++)
        g_string_append_printf(text, "%s\n", model->class_names[i]);
    return g_string_free(text, FALSE);
}

static bool write_companion(const char *path, const char *extension, char *text, Error *error) {
    char *own = darknet_companion(path, extension);
    bool ok = file_write(own, text, strlen(text), error);
    free(own);
    free(text);
    return ok;
}

bool darknet_write(const Model *model, const char *path, Error *error) {
    if (!darknet_check_writable(model, path, error))
        return false;
    if (model->spreads)
        log_note("%s: darknet has no int8, so it gets the model's float32 weights", path);
    return darknet_save_values(model, path, error) && write_companion(path, ".cfg", darknet_print_cfg(model), error) &&
           write_companion(path, ".names", print_names(model), error);
}
