#include "infer/gradcam.h"

#include "base/memory.h"
#include "base/text.h"
#include "infer/engine_pool.h"
#include "nn/math/detect.h"

#include <string.h>

// Where in the heads a detection came from.
typedef struct {
    int level;
    size_t offset; // of its anchor's fields
} Origin;

struct Explainer {
    const Model *model;
    Model floats; // shares all of the model but its spreads: what is explained is what the float weights find
    EnginePool detecting, explaining;
    int watched[MOST_LEVELS]; // one named layer, or each head's input
    bool named;

    // Of the last look.
    Engine *engine;
    Box extent;
    Reusable heads[MOST_LEVELS];
    Shape head_shapes[MOST_LEVELS];
    Detection *detections;
    Origin *origins;
    int count;

    // A look makes room in these for any map of it.
    Reusable seeds[MOST_LEVELS], values, gradients, weights, part, whole;
};

static bool is_layer(const Graph *graph, int tensor) {
    for (int level = 0; level < graph->heads.level_count; level++)
        if (tensor == graph->outputs[level])
            return false;
    return tensor != NONE && tensor != graph->input && graph->tensors[tensor].name[0];
}

static bool refuse_layer(const Graph *graph, const char *layer, Error *error) {
    const char **names = NEW(const char *, graph->tensor_count);
    char *list = text_copy("");
    int count = 0;
    for (int i = 0; i < graph->tensor_count; i++) {
        if (!is_layer(graph, i))
            continue;
        char *longer = text_format("%s%s%s", list, count ? ", " : "", graph->tensors[i].name);
        free(list);
        list = longer;
        names[count++] = graph->tensors[i].name;
    }
    error_set(error, "the model has no layer '%s' to explain; did you mean %s? Its layers are %s", layer,
              text_nearest(layer, names, count), list);
    free(list);
    free(names);
    return false;
}

static bool choose_watched(const Graph *graph, const char *layer, int *watched, Error *error) {
    if (layer) {
        *watched = graph_find_tensor(graph, layer);
        return is_layer(graph, *watched) || refuse_layer(graph, layer, error);
    }
    for (int level = 0; level < graph->heads.level_count; level++)
        watched[level] = graph->nodes[graph_producer(graph, graph->outputs[level])].inputs[0];
    return true;
}

Explainer *explainer_create(Device *device, const Model *model, const DetectorOptions *options, const char *layer,
                            Error *error) {
    Explainer *explainer = NEW(Explainer, 1);
    if (!model_check_size(model, options->size, error) ||
        !choose_watched(&model->graph, layer, explainer->watched, error)) {
        free(explainer);
        return NULL;
    }
    EngineOptions detecting = {
        .purpose = PURPOSE_DETECT, .precision = options->precision, .keep_heads = true, .detect = options->settings};
    EngineOptions explaining = {.purpose = PURPOSE_EXPLAIN,
                                .precision = options->precision,
                                .watched = explainer->watched,
                                .watched_count = layer ? 1 : model->graph.heads.level_count};
    explainer->floats = *model;
    explainer->floats.spreads = NULL;
    explainer->model = model = &explainer->floats;
    explainer->detecting = (EnginePool){.device = device, .model = model, .options = detecting};
    explainer->explaining = (EnginePool){.device = device, .model = model, .options = explaining};
    explainer->named = layer != NULL;
    explainer->detections = NEW(Detection, options->settings.most_detections);
    explainer->origins = NEW(Origin, options->settings.most_detections);
    return explainer;
}

void explainer_free(Explainer *explainer) {
    if (!explainer)
        return;
    engine_pool_clear(&explainer->detecting);
    engine_pool_clear(&explainer->explaining);
    for (int level = 0; level < MOST_LEVELS; level++) {
        free(explainer->heads[level].bytes);
        free(explainer->seeds[level].bytes);
    }
    free(explainer->values.bytes);
    free(explainer->gradients.bytes);
    free(explainer->weights.bytes);
    free(explainer->part.bytes);
    free(explainer->whole.bytes);
    free(explainer->detections);
    free(explainer->origins);
    free(explainer);
}

static float score_of(const float *fields, int class_index) {
    return head_probability(fields[FIELD_OBJECT]) * head_probability(fields[BOX_FIELDS + class_index]);
}

static float distance_between(const Detection *a, const Detection *b) {
    return fabsf(a->box.left - b->box.left) + fabsf(a->box.top - b->box.top) + fabsf(a->box.right - b->box.right) +
           fabsf(a->box.bottom - b->box.bottom) + fabsf(a->score - b->score) / b->score;
}

// The cell and anchor that decode to this detection, which is in pixels of the input.
static Origin find_origin(const Explainer *explainer, const Detection *detection) {
    enum { REACH = 2 }; // a box's centre is never further than this from its cell
    const Heads *heads = &explainer->model->graph.heads;
    Box box = detection->box;
    Origin origin = {0};
    float least = INFINITY;
    for (int level = 0; level < heads->level_count; level++) {
        Shape shape = explainer->head_shapes[level];
        int x = (int)((box.left + box.right) / 2) / heads->strides[level];
        int y = (int)((box.top + box.bottom) / 2) / heads->strides[level];
        for (int row = GREATER(y - REACH, 0); row <= LESSER(y + REACH, shape.height - 1); row++)
            for (int column = GREATER(x - REACH, 0); column <= LESSER(x + REACH, shape.width - 1); column++)
                for (int anchor = 0; anchor < heads->anchor_count; anchor++) {
                    size_t offset = ((size_t)row * shape.width + column) * shape.channels + anchor * head_fields(heads);
                    const float *fields = (const float *)explainer->heads[level].bytes + offset;
                    Detection decoded = {.box = detect_box(heads, level, row, column, anchor, fields),
                                         .score = score_of(fields, detection->class_index)};
                    float distance = distance_between(&decoded, detection);
                    if (distance < least) {
                        least = distance;
                        origin = (Origin){level, offset};
                    }
                }
    }
    return origin;
}

static bool read_heads(Explainer *explainer, Engine *engine, Error *error) {
    for (int level = 0; level < explainer->model->graph.heads.level_count; level++) {
        explainer->head_shapes[level] = engine_head_shape(engine, level);
        size_t size = shape_count(explainer->head_shapes[level]) * sizeof(float);
        reusable_fit(&explainer->seeds[level], size);
        if (!engine_read_head(engine, level, reusable_fit(&explainer->heads[level], size), error))
            return false;
    }
    return true;
}

static void make_room_for_maps(Explainer *explainer) {
    for (int index = 0; index < explainer->explaining.options.watched_count; index++) {
        Shape shape = engine_watched_shape(explainer->engine, index);
        reusable_fit(&explainer->values, shape_count(shape) * sizeof(float));
        reusable_fit(&explainer->gradients, shape_count(shape) * sizeof(float));
        reusable_fit(&explainer->weights, shape.channels * sizeof(double));
        reusable_fit(&explainer->part, shape_rows(shape) * sizeof(float));
        reusable_fit(&explainer->whole, shape_rows(shape) * sizeof(float));
    }
}

bool explainer_look(Explainer *explainer, const Photo *photo, Detections *found, Error *error) {
    const Letterbox *letterbox = &photo->letterbox;
    int count;
    Engine *engine = engine_pool_run(&explainer->detecting, photo, 1, 1, error);
    if (!engine || !engine_read_detections(engine, explainer->detections, &count, error) ||
        !read_heads(explainer, engine, error))
        return false;
    explainer->count = 0;
    for (int i = 0; i < count; i++) {
        Detection detection = explainer->detections[i];
        explainer->origins[explainer->count] = find_origin(explainer, &detection);
        if (letterbox_restore(letterbox, &detection.box))
            explainer->detections[explainer->count++] = detection;
    }
    *found = (Detections){explainer->detections, explainer->count};
    explainer->extent = letterbox_to_photo(letterbox, (Box){0, 0, letterbox->input_width, letterbox->input_height});
    explainer->engine = engine_pool_run(&explainer->explaining, photo, 1, 1, error);
    if (explainer->engine)
        make_room_for_maps(explainer);
    return explainer->engine != NULL;
}

// The gradient, at each head, of the chosen detections' summed scores; NULL for a head that made none of them.
static void seed_gradients(const Explainer *explainer, const bool *chosen, float **seeds) {
    for (int i = 0; i < explainer->count; i++) {
        if (chosen && !chosen[i])
            continue;
        Origin origin = explainer->origins[i];
        if (!seeds[origin.level])
            seeds[origin.level] = memset(explainer->seeds[origin.level].bytes, 0,
                                         shape_count(explainer->head_shapes[origin.level]) * sizeof(float));
        const float *fields = (const float *)explainer->heads[origin.level].bytes + origin.offset;
        float *seed = seeds[origin.level] + origin.offset;
        int class_index = explainer->detections[i].class_index, field = BOX_FIELDS + class_index;
        float score = score_of(fields, class_index);
        seed[FIELD_OBJECT] += score * head_probability(-fields[FIELD_OBJECT]);
        seed[field] += score * head_probability(-fields[field]);
    }
}

// Each channel is weighted by its mean gradient; the weighted sum is cut off at zero.
static void weigh_channels(Shape shape, const float *values, const float *gradients, double *weights, float *map) {
    size_t cells = shape_rows(shape);
    memset(weights, 0, shape.channels * sizeof *weights);
    for (size_t cell = 0; cell < cells; cell++)
        for (int channel = 0; channel < shape.channels; channel++)
            weights[channel] += gradients[cell * shape.channels + channel];
    for (size_t cell = 0; cell < cells; cell++) {
        double sum = 0;
        for (int channel = 0; channel < shape.channels; channel++)
            sum += weights[channel] * values[cell * shape.channels + channel];
        map[cell] = sum > 0 ? (float)(sum / (double)cells) : 0;
    }
}

static void weigh_values(Shape shape, Method method, const float *values, const float *gradients, float *map) {
    for (size_t cell = 0, i = 0; cell < shape_rows(shape); cell++) {
        double sum = 0;
        for (int channel = 0; channel < shape.channels; channel++, i++)
            sum += (double)values[i] * (method == METHOD_LAYERCAM ? fmaxf(gradients[i], 0) : gradients[i]);
        map[cell] = (float)fmax(sum, 0);
    }
}

static Heatmap blank_map(const Explainer *explainer, int index, float *cells) {
    Shape shape = engine_watched_shape(explainer->engine, index);
    return (Heatmap){.width = shape.width,
                     .height = shape.height,
                     .values = memset(cells, 0, shape_rows(shape) * sizeof *cells),
                     .extent = explainer->extent};
}

static bool map_layer(Explainer *explainer, Method method, int index, float *const *seeds, Heatmap *map, Error *error) {
    Shape shape = engine_watched_shape(explainer->engine, index);
    float *values = explainer->values.bytes, *gradients = explainer->gradients.bytes;
    *map = blank_map(explainer, index, explainer->part.bytes);
    map->layers[map->layer_count++] = explainer->model->graph.tensors[explainer->watched[index]].name;
    bool ok = engine_explain(explainer->engine, (const float *const *)seeds, error) &&
              engine_read_watched(explainer->engine, index, values, gradients, error);
    if (ok && method == METHOD_GRADCAM)
        weigh_channels(shape, values, gradients, explainer->weights.bytes, map->values);
    else if (ok)
        weigh_values(shape, method, values, gradients, map->values);
    return ok;
}

// A fine head's input also feeds the coarser heads, so each head's scores go back on their own. The maps' scales
// differ many times over, and one head's objects would hide the others' if they were added as they are.
static bool map_head_inputs(Explainer *explainer, Method method, float *const *seeds, Heatmap *map, Error *error) {
    int levels[MOST_LEVELS] = {0}, count = 0;
    for (int level = 0; level < MOST_LEVELS; level++)
        if (seeds[level])
            levels[count++] = level;
    if (count == 1)
        return map_layer(explainer, method, levels[0], seeds, map, error);
    *map = blank_map(explainer, levels[0], explainer->whole.bytes);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        float *only[MOST_LEVELS] = {0};
        only[levels[i]] = seeds[levels[i]];
        Heatmap part;
        ok = map_layer(explainer, method, levels[i], only, &part, error);
        heatmap_add_scaled(map, &part);
        map->layers[map->layer_count++] = part.layers[0];
    }
    return ok;
}

bool explainer_map(Explainer *explainer, Method method, const bool *chosen, Heatmap *map, Error *error) {
    float *seeds[MOST_LEVELS] = {0};
    seed_gradients(explainer, chosen, seeds);
    return explainer->named ? map_layer(explainer, method, 0, seeds, map, error)
                            : map_head_inputs(explainer, method, seeds, map, error);
}
