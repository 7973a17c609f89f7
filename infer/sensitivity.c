#include "infer/sensitivity.h"

#include "base/log.h"
#include "base/memory.h"
#include "infer/engine_pool.h"
#include "nn/math/detect.h"

#include <math.h>

enum { FLOPS_A_BYTE = 10 }; // about where a core's arithmetic and its memory take equally long

typedef struct {
    Photo photo;
    float *heads[MOST_LEVELS]; // of the float model
} Probe;

typedef struct {
    Device *device;
    Type precision;
    Probe *probes;
    int count;
} Probes;

// All get the largest input, so that one engine serves them.
static bool read_probes(Probes *probes, const Model *model, const Subset *samples, Error *error) {
    int width = 0, height = 0;
    for (; probes->count < samples->count; probes->count++) {
        Photo *photo = &probes->probes[probes->count].photo;
        const char *path = subset_sample(samples, probes->count)->path;
        if (!photo_read(path, model, model->size, false, photo, error))
            return false;
        width = GREATER(width, photo->letterbox.input_width);
        height = GREATER(height, photo->letterbox.input_height);
    }
    for (int i = 0; i < probes->count; i++) {
        probes->probes[i].photo.letterbox.input_width = width;
        probes->probes[i].photo.letterbox.input_height = height;
    }
    return true;
}

static double chance(float logit) {
    return 1 / (1 + (double)expf(-logit));
}

// A box and its classes matter as far as there is an object.
static double head_error(const float *exact, const float *rounded, size_t count, int fields) {
    double sum = 0;
    for (size_t start = 0; start < count; start += fields) {
        double object = chance(exact[start + FIELD_OBJECT]);
        for (int i = 0; i < fields; i++)
            if (i == FIELD_OBJECT || object > 0.01) {
                double difference = chance(rounded[start + i]) - chance(exact[start + i]);
                sum += (i == FIELD_OBJECT ? 1 : object) * difference * difference;
            }
    }
    return sum;
}

// The first model's heads are kept, and later ones are compared with them.
static bool add_harm(Engine *engine, const Heads *heads, Probe *probe, double *harm, Error *error) {
    bool ok = true;
    for (int level = 0; ok && level < heads->level_count; level++) {
        size_t count = shape_count(engine_head_shape(engine, level));
        float *head = NEW(float, count);
        ok = engine_read_head(engine, level, head, error);
        if (probe->heads[level]) {
            *harm += head_error(probe->heads[level], head, count, BOX_FIELDS + heads->class_count);
            free(head);
        } else {
            probe->heads[level] = head;
        }
    }
    return ok;
}

// Runs the probes with only the group in int8.
static bool try_alone(const Probes *probes, const Model *model, Sensitivity *group, Error *error) {
    Model alone = *model;
    alone.spreads = NULL;
    for (int i = 0; i < model->graph.node_count; i++)
        if (model->spreads[i] && model->graph.nodes[i].inputs[0] == group->input)
            model_set_spreads(&alone, i, model->spreads[i]);
    EnginePool pool = {.device = probes->device,
                       .model = &alone,
                       .options = {.purpose = PURPOSE_HEADS, .precision = probes->precision}};
    bool ok = true;
    for (Probe *probe = probes->probes; ok && probe < probes->probes + probes->count; probe++) {
        Engine *engine = engine_pool_run(&pool, &probe->photo, 1, 1, error);
        ok = engine && add_harm(engine, &model->graph.heads, probe, &group->harm, error);
    }
    engine_pool_clear(&pool);
    model_drop_spreads(&alone);
    return ok;
}

static bool list_groups(const Model *model, Type precision, Sensitivity *groups, int *count, Error *error) {
    Graph sized = graph_copy(&model->graph);
    bool ok = graph_resize(&sized, 1, model->size, model->size, precision, error);
    for (int i = 0; ok && i < sized.node_count; i++) {
        if (!model->spreads[i])
            continue;
        int place = 0;
        while (place < *count && groups[place].input != sized.nodes[i].inputs[0])
            place++;
        *count = GREATER(*count, place + 1);
        Cost cost = node_cost(&sized, &sized.nodes[i]);
        groups[place].input = sized.nodes[i].inputs[0];
        groups[place].work += cost.flops + FLOPS_A_BYTE * cost.bytes;
    }
    graph_free(&sized);
    return ok;
}

static int worst_first(const void *first, const void *second) {
    const Sensitivity *a = first, *b = second;
    double order = b->harm * a->work - a->harm * b->work;
    return order != 0 ? (order > 0) - (order < 0) : a->input - b->input;
}

Sensitivity *sensitivity_rank(Device *device, Type precision, const Model *model, const Subset *samples, int *count,
                              Error *error) {
    Probes probes = {device, precision, NEW(Probe, samples->count), 0};
    Sensitivity *groups = NEW(Sensitivity, model->graph.node_count);
    *count = 0;
    bool ok = list_groups(model, precision, groups, count, error) && read_probes(&probes, model, samples, error) &&
              try_alone(&probes, model, &(Sensitivity){.input = NONE}, error);
    for (int i = 0; ok && i < *count; i++) {
        log_progress((double)i / *count, "trying each layer alone in int8");
        ok = try_alone(&probes, model, &groups[i], error);
    }
    log_progress_end();
    for (Probe *probe = probes.probes; probe < probes.probes + probes.count; probe++) {
        photo_free(&probe->photo);
        for (int level = 0; level < MOST_LEVELS; level++)
            free(probe->heads[level]);
    }
    free(probes.probes);
    qsort(groups, *count, sizeof *groups, worst_first);
    if (ok)
        return groups;
    free(groups);
    return NULL;
}

void sensitivity_spare(Model *model, const Sensitivity *group) {
    for (int i = 0; model->spreads && i < model->graph.node_count; i++)
        if (model->graph.nodes[i].inputs[0] == group->input)
            model_set_spreads(model, i, NULL);
}
