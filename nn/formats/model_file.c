#include "nn/formats/model_file.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/safetensors.h"
#include "nn/formats/yolov5_file.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <string.h>

#define FORMAT "espalier"
#define FORMAT_VERSION "1"

// The model's own values are stored under their plain names.
enum { MODEL_BUFFER = -1 };

typedef struct {
    char name[NAME_SIZE + 32];
    int sides[4], rank;
} Stored;

static Stored stored_as(const Parameter *parameter, int buffer) {
    Shape shape = parameter->shape;
    Stored stored = {.sides = {shape.channels}, .rank = 1};
    if (parameter->role == ROLE_WEIGHT)
        stored = (Stored){.sides = {shape.batch, shape.height, shape.width, shape.channels}, .rank = 4};
    if (buffer == MODEL_BUFFER)
        snprintf(stored.name, sizeof stored.name, "%s", parameter->name);
    else
        snprintf(stored.name, sizeof stored.name, "checkpoint%d/%s", buffer, parameter->name);
    return stored;
}

enum { SPREAD_FIELDS = 3 };
_Static_assert(sizeof(Spread) == SPREAD_FIELDS * sizeof(float), "spreads are stored as rows of floats");

static Stored spreads_stored_as(const Model *model, int index) {
    const Graph *graph = &model->graph;
    Stored stored = {.sides = {model_spread_count(model, index), SPREAD_FIELDS}, .rank = 2};
    snprintf(stored.name, sizeof stored.name, "int8/%s",
             graph->parameters[graph->nodes[index].parameters[CONV_WEIGHT]].name);
    return stored;
}

static int anchor_value_count(const Heads *heads) {
    return heads->level_count * heads->anchor_count * 2;
}

// Metadata values are strings, so structured ones are JSON inside a string. Releases `value`.
static bool set_json(json_t *metadata, const char *key, json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    bool ok = json_object_set_new(metadata, key, json_string(text)) == 0;
    free(text);
    json_decref(value);
    return ok;
}

// NULL if some text is not UTF-8, or an anchor is not finite.
static json_t *describe(const Model *model, const Extras *extras) {
    const Heads *heads = &model->graph.heads;
    json_t *metadata = json_pack("{ss ss ss ss* ss*}", "format", FORMAT, "format_version", FORMAT_VERSION, "cfg",
                                 model->cfg, "split", model->split, "checkpoint_state", extras ? extras->state : NULL);
    json_t *names = json_array(), *anchors = json_array();
    bool ok = metadata != NULL;
    for (int i = 0; i < heads->class_count; i++)
        ok &= json_array_append_new(names, json_string(model->class_names[i])) == 0;
    for (int i = 0; i < anchor_value_count(heads); i++)
        ok &= json_array_append_new(anchors, json_real(heads->anchors[i])) == 0;
    ok &= set_json(metadata, "class_names", names);
    ok &= set_json(metadata, "anchors", anchors);
    ok &= set_json(metadata, "input_size", json_integer(model->size));
    if (extras)
        ok &= set_json(metadata, "checkpoint_buffers", json_integer(extras->buffer_count));
    if (ok)
        return metadata;
    json_decref(metadata);
    return NULL;
}

static bool collect(const Model *model, const Extras *extras, SafetensorsWriter *writer) {
    json_t *metadata = describe(model, extras);
    if (!metadata)
        return false;
    *writer = safetensors_begin(metadata);
    for (int buffer = MODEL_BUFFER; buffer < (extras ? extras->buffer_count : 0); buffer++) {
        const float *values = buffer == MODEL_BUFFER ? model->values : extras->buffers[buffer];
        for (int i = 0; i < model->graph.parameter_count; i++) {
            const Parameter *parameter = &model->graph.parameters[i];
            Stored stored = stored_as(parameter, buffer);
            safetensors_add(writer, stored.name, stored.sides, stored.rank, values + parameter->offset);
        }
    }
    for (int i = 0; model->spreads && i < model->graph.node_count; i++)
        if (model->spreads[i]) {
            Stored stored = spreads_stored_as(model, i);
            safetensors_add(writer, stored.name, stored.sides, stored.rank, (const float *)model->spreads[i]);
        }
    return true;
}

bool checkpoint_write(const Model *model, const Extras *extras, const char *path, Error *error) {
    SafetensorsWriter writer;
    if (!collect(model, extras, &writer))
        return FAIL(error, "%s: cannot be written: a class name or the cfg is not UTF-8, or an anchor is not a number",
                    path);
    bool ok = safetensors_write(&writer, path, error);
    safetensors_end(&writer);
    return ok;
}

bool model_write(const Model *model, const char *path, Error *error) {
    return checkpoint_write(model, NULL, path, error);
}

size_t model_file_size(const Model *model) {
    SafetensorsWriter writer;
    if (!collect(model, NULL, &writer))
        return 0;
    size_t size = safetensors_size(&writer);
    safetensors_end(&writer);
    return size;
}

static json_t *get_json(const Safetensors *file, const char *key) {
    const char *text = safetensors_metadata(file, key);
    return text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

static bool bad_metadata(const Safetensors *file, const char *key, Error *error) {
    return FAIL(error, "%s: its metadata has no usable '%s'", file->path, key);
}

static bool get_integer(const Safetensors *file, const char *key, int least, int most, int *target, Error *error) {
    json_t *value = get_json(file, key);
    json_int_t number = json_integer_value(value);
    bool ok = json_is_integer(value) && number >= least && number <= most;
    json_decref(value);
    *target = ok ? (int)number : 0;
    return ok || bad_metadata(file, key, error);
}

static bool check_format(const Safetensors *file, Error *error) {
    const char *format = safetensors_metadata(file, "format"), *version = safetensors_metadata(file, "format_version");
    if (!format || strcmp(format, FORMAT) != 0 || !version)
        return FAIL(error, "%s: is a safetensors file, but not an Espalier model: it does not describe its network",
                    file->path);
    if (strcmp(version, FORMAT_VERSION) != 0)
        return FAIL(error, "%s: has format version %.20s, and this Espalier reads version %s; update Espalier",
                    file->path, version, FORMAT_VERSION);
    return safetensors_verify(file, error);
}

static Model *build_described(const Safetensors *file, Error *error) {
    const char *text = safetensors_metadata(file, "cfg");
    json_t *list = get_json(file, "class_names");
    int count = (int)json_array_size(list);
    char **names = NEW(char *, count);
    bool named = count > 0;
    for (int i = 0; i < count; i++) {
        names[i] = (char *)json_string_value(json_array_get(list, i));
        named &= names[i] != NULL;
    }
    Model *model = NULL;
    if (text && named)
        model = model_from_text(text, file->path, count, names, error);
    else
        bad_metadata(file, text ? "class_names" : "cfg", error);
    free(names);
    json_decref(list);
    return model;
}

static bool read_anchors(const Safetensors *file, Heads *heads, Error *error) {
    json_t *list = get_json(file, "anchors");
    bool ok = json_array_size(list) == (size_t)anchor_value_count(heads);
    for (int i = 0; ok && i < anchor_value_count(heads); i++) {
        double side = json_number_value(json_array_get(list, i));
        ok = side > 0 && side <= FLT_MAX;
        heads->anchors[i] = ok ? (float)side : 0;
    }
    json_decref(list);
    return ok || bad_metadata(file, "anchors", error);
}

static bool read_buffer(const Safetensors *file, const Graph *graph, int buffer, float *values, Error *error) {
    for (int i = 0; i < graph->parameter_count; i++) {
        Stored stored = stored_as(&graph->parameters[i], buffer);
        if (!safetensors_read(file, stored.name, stored.sides, stored.rank, values + graph->parameters[i].offset,
                              error))
            return false;
    }
    return true;
}

static bool spread_is_sound(Spread spread) {
    return spread.low <= 0 && spread.high >= 0 && isfinite(spread.high - spread.low) && isfinite(spread.mean);
}

static bool read_spreads(const Safetensors *file, Model *model, int index, Error *error) {
    Stored stored = spreads_stored_as(model, index);
    if (!safetensors_has(file, stored.name))
        return true;
    Spread *spreads = NEW(Spread, stored.sides[0]);
    bool ok = safetensors_read(file, stored.name, stored.sides, stored.rank, (float *)spreads, error);
    for (int i = 0; ok && i < stored.sides[0]; i++)
        ok = spread_is_sound(spreads[i]) ||
             FAIL(error, "%s: row %d of the tensor %s is not a finite range around zero; quantize the model again",
                  file->path, i, stored.name);
    if (ok)
        model_set_spreads(model, index, spreads);
    free(spreads);
    return ok;
}

static bool read_extras(const Safetensors *file, const Graph *graph, Extras *extras, Error *error) {
    if (!safetensors_metadata(file, "checkpoint_buffers"))
        return FAIL(error, "%s: is a model, not a checkpoint: it holds no training state", file->path);
    const char *state = safetensors_metadata(file, "checkpoint_state");
    extras->state = state ? text_copy(state) : NULL;
    bool ok = get_integer(file, "checkpoint_buffers", 0, MOST_EXTRA_BUFFERS, &extras->buffer_count, error);
    for (int i = 0; ok && i < extras->buffer_count; i++) {
        extras->buffers[i] = NEW(float, graph->value_count);
        ok = read_buffer(file, graph, i, extras->buffers[i], error);
    }
    if (!ok)
        extras_free(extras);
    return ok;
}

static bool fill(const Safetensors *file, Model *model, Extras *extras, Error *error) {
    const char *split = safetensors_metadata(file, "split");
    model->split = split ? text_copy(split) : NULL;
    if (!get_integer(file, "input_size", 1, MOST_INPUT_SIDE, &model->size, error))
        return false;
    if (!model_check_size(model, model->size, error))
        return bad_metadata(file, "input_size", error);
    for (int i = 0; i < model->graph.node_count; i++)
        if (node_may_be_int8(&model->graph.nodes[i]) && !read_spreads(file, model, i, error))
            return false;
    return read_anchors(file, &model->graph.heads, error) &&
           read_buffer(file, &model->graph, MODEL_BUFFER, model->values, error) &&
           (!extras || read_extras(file, &model->graph, extras, error));
}

static Model *read_ours(const char *path, Extras *extras, Error *error) {
    Safetensors file;
    Model *model = NULL;
    if (safetensors_open(&file, path, error) && check_format(&file, error))
        model = build_described(&file, error);
    if (model && !fill(&file, model, extras, error)) {
        model_free(model);
        model = NULL;
    }
    safetensors_close(&file);
    return model;
}

typedef enum { FILE_REFUSED, FILE_SAFETENSORS, FILE_ZIP, FILE_DARKNET } FileKind;

static const char *why_unopened(const char *path, int cause) {
    if (folder_exists(path))
        return "is a folder, not a model file; a run's model is its best.safetensors or, from slim, pruned.safetensors";
    if (cause == ENOENT && text_ends_with(path, ".pt"))
        return "No such file; Espalier downloads nothing, and the official weights are at "
               "https://github.com/ultralytics/yolov5/releases/tag/v7.0";
    return strerror(cause);
}

// From the first bytes, so that a large file of another kind is refused at once.
static FileKind identify(const char *path, Error *error) {
    char start[64] = {0};
    FILE *file = folder_exists(path) ? NULL : fopen(path, "rbe");
    if (!file) {
        error_set(error, "%s: %s", path, why_unopened(path, errno));
        return FILE_REFUSED;
    }
    size_t size = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    if (memcmp(start, "PK\3\4", 4) == 0)
        return FILE_ZIP;
    if (start[7] == 0 && start[8] == '{')
        return FILE_SAFETENSORS;
    const char *what = "is neither an Espalier model (.safetensors) nor a YOLOv5 .pt or darknet .weights file";
    if (size < 16)
        what = size ? "is cut short, or not a model file" : "is empty";
    else if (memcmp(start, "\x80\2", 2) == 0)
        what = "is a bare pickle, as PyTorch wrote before 1.6, not a zip; use a YOLOv5 v6 or v7 file";
    else if (text_starts_with(start, "version https://git-lfs"))
        what = "is a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'";
    else if (start[0] == '<')
        what = "is a web page or XML, not a model; download the model again";
    else if (text_ends_with(path, ".cfg"))
        what =
            "is a cfg, which has no weights; give a trained model (.safetensors, a YOLOv5 .pt or darknet's .weights)";
    else if (darknet_is_backbone(path))
        what =
            "is a darknet backbone, not a whole detector; give it to 'espalier train' as --weights, with a darknet cfg";
    else if (darknet_is_weights(path))
        return FILE_DARKNET;
    error_set(error, "%s: %s", path, what);
    return FILE_REFUSED;
}

Model *model_read(const char *path, Error *error) {
    FileKind kind = identify(path, error);
    if (kind == FILE_DARKNET)
        return darknet_read(path, error);
    return kind == FILE_ZIP ? yolov5_read(path, error) : kind == FILE_SAFETENSORS ? read_ours(path, NULL, error) : NULL;
}

Model *model_read_to_change(const char *path, Error *error) {
    Model *model = model_read(path, error);
    if (model && model->spreads) {
        log_note("%s: its int8 calibration would go stale, so it is dropped; quantize the result again", path);
        model_drop_spreads(model);
    }
    return model;
}

Model *checkpoint_read(const char *path, Extras *extras, Error *error) {
    *extras = (Extras){0};
    FileKind kind = identify(path, error);
    if (kind == FILE_ZIP || kind == FILE_DARKNET)
        return FAIL_NULL(error, "%s: is a %s file, not a checkpoint of Espalier's", path,
                         kind == FILE_ZIP ? "PyTorch" : "darknet");
    return kind == FILE_SAFETENSORS ? read_ours(path, extras, error) : NULL;
}

void extras_free(Extras *extras) {
    free(extras->state);
    for (int i = 0; i < extras->buffer_count; i++)
        free(extras->buffers[i]);
    *extras = (Extras){0};
}
