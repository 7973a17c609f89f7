#include "infer/calibration.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/order.h"
#include "base/random.h"
#include "infer/engine_pool.h"

#include <math.h>
#include <string.h>

static bool has_class(const Sample *sample, int class_index) {
    for (int i = 0; i < sample->label_count; i++)
        if (sample->labels[i].class_index == class_index)
            return true;
    return false;
}

Subset calibration_order(const Subset *samples, uint64_t seed) {
    enum { TURNS = 4, MOST_CHOSEN = 48 };
    const Dataset *dataset = samples->dataset;
    int *order = duplicate(samples->indices, samples->count, sizeof(int)), chosen = 0;
    int *seen = NEW(int, dataset->class_count);
    Random random = random_stream(seed, 0);
    random_shuffle(&random, order, samples->count);
    for (int turn = 0; turn < TURNS; turn++)
        for (int i = chosen; i < samples->count && chosen < MOST_CHOSEN; i++) {
            int index = order[i];
            const Sample *sample = &dataset->samples[index];
            bool wanted = false;
            for (int j = 0; j < sample->label_count; j++)
                wanted |= seen[sample->labels[j].class_index] <= turn;
            if (!wanted)
                continue;
            for (int j = 0; j < dataset->class_count; j++)
                seen[j] += has_class(sample, j);
            order[i] = order[chosen];
            order[chosen++] = index;
        }
    free(seen);
    return (Subset){dataset, order, samples->count};
}

typedef struct {
    float low, high;
    double sum;
    double peaks, peak_squares; // sums over the images of each one's largest value
} Channel;

typedef struct {
    Channel *channels;
    int channel_count, images;
    double rows;
} Record;

typedef struct {
    int *tensors, count;
    int *of_node; // a place in `tensors`, or NONE
    Record *records;
    float *values; // room for the largest
} Watch;

// The convolutions of a gate read a pooled strip or pixel: too little to measure, and no time to save.
static bool gains_from_int8(const Graph *sized, const Node *node) {
    return node_may_be_int8(node) && sized->tensors[node->inputs[0]].shape.height > 1;
}

static void watch_inputs(Watch *watch, const Graph *sized) {
    *watch = (Watch){.tensors = NEW(int, sized->node_count),
                     .of_node = NEW(int, sized->node_count),
                     .records = NEW(Record, sized->node_count)};
    size_t largest = 0;
    for (int i = 0; i < sized->node_count; i++) {
        int tensor = sized->nodes[i].inputs[0], place = 0;
        while (place < watch->count && watch->tensors[place] != tensor)
            place++;
        watch->of_node[i] = gains_from_int8(sized, &sized->nodes[i]) ? place : NONE;
        if (watch->of_node[i] != watch->count)
            continue;
        Shape shape = sized->tensors[tensor].shape;
        largest = GREATER(largest, shape_count(shape));
        watch->tensors[watch->count] = tensor;
        watch->records[watch->count++] = (Record){NEW(Channel, shape.channels), shape.channels, 0, 0};
    }
    watch->values = NEW(float, largest);
}

static void watch_free(Watch *watch) {
    for (int i = 0; i < watch->count; i++)
        free(watch->records[i].channels);
    free(watch->tensors);
    free(watch->of_node);
    free(watch->records);
    free(watch->values);
}

static void take_in(Record *record, const float *values, size_t rows) {
    int count = record->channel_count;
    float *lows = NEW(float, count), *highs = NEW(float, count);
    double *sums = NEW(double, count);
    for (const float *row = values; row < values + rows * count; row += count)
#pragma omp simd
        for (int i = 0; i < count; i++) {
            lows[i] = LESSER(lows[i], row[i]);
            highs[i] = GREATER(highs[i], row[i]);
            sums[i] += row[i];
        }
    for (int i = 0; i < count; i++) {
        Channel *channel = &record->channels[i];
        channel->low = fminf(channel->low, lows[i]);
        channel->high = fmaxf(channel->high, highs[i]);
        channel->sum += sums[i];
        channel->peaks += highs[i];
        channel->peak_squares += (double)highs[i] * highs[i];
    }
    record->rows += (double)rows;
    record->images++;
    free(lows);
    free(highs);
    free(sums);
}

static bool observe(EnginePool *pool, Feed *feed, Watch *watch, Error *error) {
    Photo photo;
    if (!feed_next(feed, &photo, error))
        return false;
    Engine *engine = engine_pool_run(pool, &photo, 1, 1, error);
    bool ok = engine != NULL;
    for (int i = 0; ok && i < watch->count; i++) {
        ok = engine_read_watched(engine, i, watch->values, NULL, error);
        take_in(&watch->records[i], watch->values, shape_rows(engine_watched_shape(engine, i)));
    }
    photo_free(&photo);
    return ok;
}

static int compare_shapes(const void *first, const void *second) {
    const Sample *a = *(const Sample *const *)first, *b = *(const Sample *const *)second;
    long order = (long)a->width * b->height - (long)b->width * a->height;
    return order ? (order > 0) - (order < 0) : (int)(a - b);
}

// In this order, one engine at a time serves them all.
static char **paths_by_shape(const Subset *samples) {
    const Sample **sorted = NEW(const Sample *, samples->count);
    for (int i = 0; i < samples->count; i++)
        sorted[i] = subset_sample(samples, i);
    qsort(sorted, samples->count, sizeof(const Sample *), compare_shapes);
    char **paths = NEW(char *, samples->count);
    for (int i = 0; i < samples->count; i++)
        paths[i] = sorted[i]->path;
    free(sorted);
    return paths;
}

static bool observe_all(Device *device, Type precision, const Model *model, const Subset *samples, Watch *watch,
                        Error *error) {
    EnginePool pool = {.device = device,
                       .model = model,
                       .options = {.purpose = PURPOSE_HEADS,
                                   .precision = precision,
                                   .skipped_passes = PASS_PAD,
                                   .watched = watch->tensors,
                                   .watched_count = watch->count},
                       .capacity = 1};
    char **paths = paths_by_shape(samples);
    Feed *feed = feed_create(paths, samples->count, model, &(FeedOptions){.size = model->size, .ahead = 1});
    bool ok = true;
    for (int i = 0; ok && i < samples->count; i++) {
        log_progress((double)i / samples->count, "calibrating: %d of %d images", i, samples->count);
        ok = observe(&pool, feed, watch, error);
    }
    log_progress_end();
    feed_free(feed);
    free(paths);
    engine_pool_clear(&pool);
    return ok;
}

static float median_high(const Record *record) {
    float *highs = NEW(float, record->channel_count);
    for (int i = 0; i < record->channel_count; i++)
        highs[i] = record->channels[i].high;
    qsort(highs, record->channel_count, sizeof *highs, compare_floats);
    float median = highs[record->channel_count / 2];
    free(highs);
    return median;
}

// The largest values are the objects, so clipping them costs far more than a coarser step. A channel gets room above
// its maximum, by as much as its peaks vary between images; and a quiet one, whose objects may not have been seen,
// gets the room of a typical one.
static Spread spread_of(const Record *record, const Channel *channel, float typical_high) {
    double peak = channel->peaks / record->images;
    double deviation = sqrt(fmax(channel->peak_squares / record->images - peak * peak, 0));
    return (Spread){channel->low, fmaxf(channel->high + (float)deviation, typical_high),
                    (float)(channel->sum / record->rows)};
}

static bool set_spreads(Model *model, int index, const Record *record, Error *error) {
    const Graph *graph = &model->graph;
    const Node *node = &graph->nodes[index];
    bool pixels = graph->nodes[graph_producer(graph, node->inputs[0])].kind == OP_PIXELS, finite = true;
    float typical_high = median_high(record);
    Spread *spreads = NEW(Spread, record->channel_count);
    for (int i = 0; i < record->channel_count; i++) {
        spreads[i] = spread_of(record, &record->channels[i], typical_high);
        finite &= isfinite(spreads[i].high - spreads[i].low) && isfinite(spreads[i].mean);
        if (pixels)
            spreads[i] = (Spread){0, 1, spreads[i].mean};
    }
    model_set_spreads(model, index, spreads);
    free(spreads);
    return finite || FAIL(error, "the input of %s is not finite, so the model cannot be quantised", node->name);
}

Model *calibrate(Device *device, Type precision, const Model *model, const Subset *samples, Error *error) {
    Model *result = model_copy(model);
    Graph sized = graph_copy(&model->graph);
    Watch watch = {0};
    bool ok = graph_resize(&sized, 1, model->size, model->size, precision, error);
    if (ok)
        watch_inputs(&watch, &sized);
    ok = ok && observe_all(device, precision, model, samples, &watch, error);
    for (int i = 0; ok && i < sized.node_count; i++)
        ok = watch.of_node[i] == NONE || set_spreads(result, i, &watch.records[watch.of_node[i]], error);
    ok = ok && (result->spreads || FAIL(error, "the model has no convolution that can run in int8"));
    watch_free(&watch);
    graph_free(&sized);
    if (ok)
        return result;
    model_free(result);
    return NULL;
}
