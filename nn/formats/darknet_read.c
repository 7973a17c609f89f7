// A .weights file says nothing of its network, so its length is the one check that a cfg is its own.
#include "nn/formats/darknet_file.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "nn/blocks/darknet.h"
#include "nn/formats/darknet_names.h"
#include "nn/formats/darknet_values.h"
#include "nn/transfer.h"

#include <stdlib.h>
#include <string.h>

#define EXTENSION ".weights"

bool darknet_is_weights(const char *path) {
    return text_ends_with(path, EXTENSION);
}

bool darknet_is_backbone(const char *path) {
    const char *mark = strstr(path_name(path), ".conv.");
    double layers;
    return mark && text_to_number(mark + strlen(".conv."), &layers);
}

char *darknet_companion(const char *path, const char *extension) {
    return text_format("%.*s%s", (int)(strlen(path) - strlen(EXTENSION)), path, extension);
}

// Darknet's training adds _final, _best, _last or _4000 to the cfg's name. NULL if there is none.
static char *find_cfg(const char *path) {
    char *cfg = darknet_companion(path, ".cfg");
    if (file_exists(cfg))
        return cfg;
    free(cfg);
    const char *suffix = strrchr(path_name(path), '_');
    cfg = suffix ? text_format("%.*s.cfg", (int)(suffix - path), path) : NULL;
    if (cfg && file_exists(cfg))
        return cfg;
    free(cfg);
    return NULL;
}

// What one more class adds to a model's values.
static long long values_of_a_class(const Graph *graph) {
    long long count = 0;
    for (int i = 0; i < graph->parameter_count; i++)
        if (parameter_is_head(graph, i))
            count += (long long)shape_count(graph->parameters[i].shape) / (BOX_FIELDS + graph->heads.class_count);
    return count;
}

// The classes for which this graph would have `count` values, or 0.
static int fitting_classes(const Graph *graph, size_t count) {
    long long extra = (long long)count - (long long)graph->value_count, each = values_of_a_class(graph);
    long long classes = each && extra % each == 0 ? graph->heads.class_count + extra / each : 0;
    return classes >= 1 && classes <= MOST_CLASSES ? (int)classes : 0;
}

static bool refuse_length(const Graph *graph, const char *path, const char *cfg_path, size_t count, Error *error) {
    int classes = fitting_classes(graph, count);
    if (classes)
        return FAIL(error,
                    "%s: has the length of weights for %d classes, but %s has classes=%d; correct that, or use "
                    "the cfg that it was trained with",
                    path, classes, cfg_path, graph->heads.class_count);
    return FAIL(error, "%s: holds %zu numbers, but %s needs %zu; it is %s", path, count, cfg_path, graph->value_count,
                count < graph->value_count ? "cut short, or of another cfg" : "of another cfg");
}

static Model *read_against(const char *path, Cfg *cfg, bool any_classes, Error *error) {
    int classes;
    size_t count;
    if (!cfg_is_darknet(cfg))
        return FAIL_NULL(error, "%s: has no [convolutional] section, so it is not the darknet cfg of %s",
                         cfg->sections->file, path);
    if (!darknet_count_values(path, &count, error) || !darknet_class_count(cfg, &classes, error))
        return NULL;
    Model *model = model_build(cfg, classes, NULL, error);
    int fitting = model && any_classes ? fitting_classes(&model->graph, count) : 0;
    if (fitting && fitting != classes) {
        model_free(model);
        model = model_build(cfg, fitting, NULL, error);
    }
    if (model &&
        (count == model->graph.value_count || refuse_length(&model->graph, path, cfg->sections->file, count, error)) &&
        darknet_load_values(model, path, count, error) && darknet_name_classes(model, path, error))
        return model;
    model_free(model);
    return NULL;
}

Model *darknet_read(const char *path, Error *error) {
    char *cfg_path = find_cfg(path);
    if (!cfg_path) {
        char *wanted = darknet_companion(path, ".cfg");
        error_set(error, "%s: darknet's weights need their cfg beside them; put it at %s", path, wanted);
        free(wanted);
        return NULL;
    }
    Cfg *cfg = cfg_read(cfg_path, error);
    Model *model = cfg ? read_against(path, cfg, false, error) : NULL;
    cfg_free(cfg);
    free(cfg_path);
    return model;
}

Model *darknet_read_with(const char *path, Cfg *cfg, Error *error) {
    char *own = find_cfg(path);
    bool other = own && strcmp(file_identity(own).text, file_identity(cfg->sections->file).text) != 0;
    free(own);
    return other ? darknet_read(path, error) : read_against(path, cfg, true, error);
}

bool darknet_load_backbone(Model *model, const char *path, Error *error) {
    const Graph *graph = &model->graph;
    size_t count;
    if (!darknet_count_values(path, &count, error))
        return false;
    int end = 0;
    while (graph->parameters[end].offset < count && !parameter_is_head(graph, end))
        end = graph_layer_end(graph, end);
    if (!end || graph->parameters[end].offset != count)
        return FAIL(error,
                    "%s: does not end where a layer before the cfg's first [yolo] does; it is cut short, or the "
                    "backbone of another cfg",
                    path);
    if (!darknet_load_values(model, path, count, error))
        return false;
    const char *last = graph->parameters[end - 1].name;
    log_note("Loaded the layers up to %.*s from %s", (int)strcspn(last, "."), last, path);
    return true;
}
