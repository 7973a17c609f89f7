#include "nn/engine.h"

#include "base/memory.h"
#include "nn/plan.h"

#include <string.h>

struct Engine {
    Device *device;
    const Model *model;
    EngineOptions options;
    Plan plan;
    char *arena;
    Program *program, *explanation;
    TargetList *targets; // staged on the host
    Reusable staging;    // for tensors that are converted to or from floats
    Engine *teacher;     // the two share its input and its heads
};

static bool needs_store(const EngineOptions *options, Store store) {
    if (options->purpose != PURPOSE_TRAIN)
        return store == STORE_VALUES;
    return store != STORE_SQUARES || options->optimizer == OPTIMIZER_ADAMW;
}

static size_t store_bytes(const Plan *plan) {
    return plan->context.value_count * sizeof(float);
}

static size_t total_bytes(const Plan *plan, const EngineOptions *options) {
    size_t bytes = plan->arena_bytes;
    for (Store store = 0; store < STORE_COUNT; store++)
        bytes += needs_store(options, store) ? store_bytes(plan) : 0;
    return bytes;
}

static EngineOptions teacher_options(const EngineOptions *options) {
    return (EngineOptions){.purpose = PURPOSE_HEADS,
                           .batch = options->batch,
                           .height = options->height,
                           .width = options->width,
                           .precision = options->precision,
                           .long_running = true};
}

static bool add_bytes(Device *device, const Model *model, const EngineOptions *options, size_t *bytes, Error *error) {
    Plan plan;
    bool ok = plan_create(&plan, device, model, options, error);
    *bytes += total_bytes(&plan, options);
    plan_free(&plan);
    return ok;
}

bool engine_measure(Device *device, const Model *model, const EngineOptions *options, size_t *bytes, Error *error) {
    EngineOptions teaching = teacher_options(options);
    *bytes = 0;
    return add_bytes(device, model, options, bytes, error) &&
           (!options->teacher || add_bytes(device, options->teacher, &teaching, bytes, error));
}

static View view_of(const Engine *engine, int index) {
    if (engine->teacher && index == engine->plan.graph.input) {
        engine = engine->teacher;
        index = engine->plan.graph.input;
    }
    const Graph *graph = &engine->plan.graph;
    int channel;
    const Tensor *tensor = &graph->tensors[index], *root = &graph->tensors[tensor_root(graph, index, &channel)];
    return (View){engine->arena + root->address + channel * type_size(tensor->type), tensor->shape,
                  root->shape.channels, tensor->type};
}

static Call call_of(const Engine *engine, const Node *node) {
    Call call = {.kind = node->kind,
                 .name = node->name,
                 .attributes = node->attributes,
                 .input_count = node->input_count,
                 .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++)
        call.inputs[i] = view_of(engine, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        call.outputs[i] = view_of(engine, node->outputs[i]);
    if (node->kind == OP_DISTILL && engine->teacher)
        call.inputs[call.input_count++] =
            view_of(engine->teacher, engine->teacher->plan.graph.outputs[node->attributes.level]);
    float *const *stores = engine->plan.context.stores;
    for (int i = 0; i < node->parameter_count; i++) {
        const Parameter *parameter = &engine->plan.graph.parameters[node->parameters[i]];
        call.parameters[i] = stores[STORE_VALUES] + parameter->offset;
        if (node->backward && stores[STORE_GRADIENTS] && parameter_is_trained(parameter))
            call.gradients[i] = stores[STORE_GRADIENTS] + parameter->offset;
    }
    return call;
}

static bool compile(Engine *engine, Error *error) {
    Device *device = engine->device;
    const Graph *graph = &engine->plan.graph;
    Call *calls = NEW(Call, graph->node_count);
    int count = graph->node_count, explaining = 0;
    for (int i = 0; i < count; i++) {
        calls[i] = call_of(engine, &graph->nodes[i]);
        explaining += engine->options.purpose == PURPOSE_EXPLAIN && graph->nodes[i].backward;
    }
    engine->program = device->compile(device, &engine->plan.context, calls, count - explaining, error);
    if (engine->program && explaining)
        engine->explanation =
            device->compile(device, &engine->plan.context, calls + count - explaining, explaining, error);
    free(calls);
    return engine->program && (engine->explanation || !explaining);
}

static bool allocate_memory(Engine *engine, Error *error) {
    Device *device = engine->device;
    const EngineOptions *options = &engine->options;
    Context *context = &engine->plan.context;
    size_t needed = total_bytes(&engine->plan, options), available = device->free_bytes(device);
    if (needed > available)
        return FAIL(error, "a batch of %d at %dx%d needs %zu MB, and %s has %zu MB free; use a smaller batch or size",
                    options->batch, options->width, options->height, needed >> 20, device->name, available >> 20);
    for (Store store = 0; store < STORE_COUNT; store++)
        if (needs_store(options, store) &&
            !(context->stores[store] = device->allocate(device, store_bytes(&engine->plan), error)))
            return false;
    context->totals = device->allocate(device, sizeof(Totals), error);
    engine->arena = context->totals ? device->allocate(device, engine->plan.arena_bytes, error) : NULL;
    return engine->arena != NULL;
}

static bool start_training(Engine *engine, Error *error) {
    // Float16 gradients would underflow without a scale.
    bool scaled = engine->options.precision == TYPE_F16;
    Totals totals = {.loss_scale = scaled ? 1024 : 1, .scale_patience = scaled ? 2000 : 0};
    return engine_load(engine, STORE_AVERAGE, engine->model->values, error) &&
           engine_write_totals(engine, &totals, error) && engine_set_targets(engine, NULL, 0, error) &&
           engine_set_step(engine, &(StepSettings){.restart = true}, error);
}

Engine *engine_create(Device *device, const Model *model, const EngineOptions *options, Error *error) {
    Engine *engine = NEW(Engine, 1);
    *engine = (Engine){.device = device, .model = model, .options = *options};
    engine->targets = allocate(1, sizeof(TargetList) + options->most_targets * sizeof(Target));
    EngineOptions teaching = teacher_options(options);
    if ((!options->teacher || (engine->teacher = engine_create(device, options->teacher, &teaching, error))) &&
        plan_create(&engine->plan, device, model, options, error) && allocate_memory(engine, error) &&
        compile(engine, error) && engine_load(engine, STORE_VALUES, model->values, error) &&
        (options->purpose != PURPOSE_TRAIN || start_training(engine, error)))
        return engine;
    engine_free(engine);
    return NULL;
}

void engine_free(Engine *engine) {
    if (!engine)
        return;
    Device *device = engine->device;
    if (engine->program)
        device->free_program(engine->program);
    if (engine->explanation)
        device->free_program(engine->explanation);
    for (Store store = 0; store < STORE_COUNT; store++)
        if (engine->plan.context.stores[store])
            device->release(device, engine->plan.context.stores[store]);
    if (engine->plan.context.totals)
        device->release(device, engine->plan.context.totals);
    if (engine->arena)
        device->release(device, engine->arena);
    engine_free(engine->teacher);
    plan_free(&engine->plan);
    free(engine->targets);
    free(engine->staging.bytes);
    free(engine);
}

// Copies between the model's layout and the plan's from offset `first` on, in either direction.
static void rearrange(const Graph *graph, size_t first, const float *source, float *target, bool to_plan) {
#pragma omp parallel for schedule(dynamic)
    for (int index = 0; index < graph->parameter_count; index++) {
        const Parameter *parameter = &graph->parameters[index];
        for (size_t i = 0, count = parameter->offset < first ? 0 : shape_count(parameter->shape); i < count; i++) {
            int origin = parameter->origin[i];
            if (origin != NONE && to_plan)
                target[parameter->offset - first + i] = source[origin];
            else if (origin != NONE)
                target[origin] = source[parameter->offset - first + i];
        }
    }
}

static void fill_padding(const Graph *graph, float *values) {
    for (int index = 0; index < graph->parameter_count; index++) {
        const Parameter *parameter = &graph->parameters[index];
        for (size_t i = 0; parameter->padding != 0 && i < shape_count(parameter->shape); i++)
            if (parameter->origin[i] == NONE)
                values[parameter->offset + i] = parameter->padding;
    }
}

bool engine_load(Engine *engine, Store store, const float *values, Error *error) {
    Device *device = engine->device;
    const Plan *plan = &engine->plan;
    float *folded = NULL, *arranged = NEW(float, plan->context.value_count);
    if (plan->fold_count) {
        values = folded = duplicate(values, engine->model->graph.value_count, sizeof(float));
        fold_values(&engine->model->graph, plan->folds, plan->fold_count, folded);
    }
    rearrange(&plan->graph, 0, values, arranged, true);
    if (store == STORE_VALUES)
        fill_padding(&plan->graph, arranged);
    if (plan->spreads)
        quantize_values(&plan->graph, plan->spreads, device->largest_weight, arranged);
    bool ok = device->upload(device, plan->context.stores[store], arranged, store_bytes(plan), error);
    free(folded);
    free(arranged);
    return ok &&
           (store != STORE_VALUES || (device->load_weights(engine->program, error) &&
                                      (!engine->explanation || device->load_weights(engine->explanation, error))));
}

static bool save_from(Engine *engine, Store store, size_t first, float *values, Error *error) {
    const Plan *plan = &engine->plan;
    size_t count = plan->context.value_count - first;
    float *arranged = NEW(float, count);
    bool ok = engine->device->download(engine->device, arranged, plan->context.stores[store] + first,
                                       count * sizeof(float), error);
    if (ok)
        rearrange(&plan->graph, first, arranged, values, false);
    free(arranged);
    return ok;
}

bool engine_save(Engine *engine, Store store, float *values, Error *error) {
    return save_from(engine, store, 0, values, error);
}

bool engine_save_vectors(Engine *engine, Store store, float *values, Error *error) {
    return save_from(engine, store, engine->plan.context.group_ends[GROUP_WEIGHTS], values, error);
}

static bool broadcast(Engine *engine, void *memory, void *staged, size_t size, Error *error) {
    Device *device = engine->device;
    Team *team = engine->options.sharing.team;
    if (team->rank == 0 && !device->download(device, staged, memory, size, error))
        return false;
    team->broadcast(team, 0, staged, size);
    return team->rank == 0 || device->upload(device, memory, staged, size, error);
}

bool engine_follow_leader(Engine *engine, Error *error) {
    static const Store stores[] = {STORE_VALUES, STORE_VELOCITY, STORE_SQUARES, STORE_PENALTY};
    const Context *context = &engine->plan.context;
    float *staged = reusable_fit(&engine->staging, store_bytes(&engine->plan));
    for (int i = 0; i < COUNT_OF(stores); i++) {
        size_t first = stores[i] == STORE_PENALTY ? context->group_ends[GROUP_WEIGHTS] : 0;
        float *store = context->stores[stores[i]];
        if (store && !broadcast(engine, store + first, staged, (context->value_count - first) * sizeof *store, error))
            return false;
    }
    size_t losses = sizeof context->totals->losses; // which come first, and are each process's own part
    return broadcast(engine, (char *)context->totals + losses, staged, sizeof(Totals) - losses, error) &&
           engine->device->load_weights(engine->program, error);
}

static size_t view_bytes(View view) {
    return shape_count(view.shape) * type_size(view.type);
}

static bool write_tensor(Engine *engine, int tensor, const void *bytes, Error *error) {
    View view = view_of(engine, tensor);
    return engine->device->upload(engine->device, view.data, bytes, view_bytes(view), error);
}

static bool read_tensor(Engine *engine, int tensor, void *bytes, Error *error) {
    View view = view_of(engine, tensor);
    return engine->device->download(engine->device, bytes, view.data, view_bytes(view), error);
}

// Room for the largest tensor, so that it is allocated once. Pages that are never touched cost nothing.
static void *staging_of(Engine *engine) {
    return reusable_fit(&engine->staging, engine->plan.largest_bytes);
}

// The first `channels` of each row.
static bool read_floats(Engine *engine, int tensor, int channels, float *values, Error *error) {
    View view = view_of(engine, tensor);
    void *bytes = staging_of(engine);
    bool ok = read_tensor(engine, tensor, bytes, error);
    for (size_t row = 0; row < shape_rows(view.shape); row++)
        type_load_floats(view.type, bytes, row * view.stride, channels, values + row * channels);
    return ok;
}

// NULL writes zeros.
static bool write_floats(Engine *engine, int tensor, int channels, const float *values, Error *error) {
    View view = view_of(engine, tensor);
    void *bytes = memset(staging_of(engine), 0, view_bytes(view));
    for (size_t row = 0; values && row < shape_rows(view.shape); row++)
        for (int i = 0; i < channels; i++, values++)
            if (*values != 0)
                type_store(view.type, bytes, row * view.stride + i, *values);
    return write_tensor(engine, tensor, bytes, error);
}

bool engine_compose(Engine *engine, const Composition *compositions, Error *error) {
    return engine->device->compose(engine->device, compositions, view_of(engine, engine->plan.graph.input), error);
}

bool engine_write_pixels(Engine *engine, const uint8_t *pixels, Error *error) {
    return write_tensor(engine, engine->plan.graph.input, pixels, error);
}

bool engine_read_pixels(Engine *engine, uint8_t *pixels, Error *error) {
    return read_tensor(engine, engine->plan.graph.input, pixels, error);
}

bool engine_set_targets(Engine *engine, const Target *targets, int count, Error *error) {
    if (count > engine->options.most_targets)
        return FAIL(error, "a batch has %d labels, and room for %d", count, engine->options.most_targets);
    engine->targets->count = count;
    if (count)
        memcpy(engine->targets + 1, targets, count * sizeof *targets);
    return engine->device->upload(engine->device, view_of(engine, engine->plan.targets).data, engine->targets,
                                  sizeof(TargetList) + count * sizeof *targets, error);
}

bool engine_set_step(Engine *engine, const StepSettings *step, Error *error) {
    return write_tensor(engine, engine->plan.step, step, error);
}

bool engine_run(Engine *engine, Error *error) {
    return engine_profile(engine, NULL, error);
}

bool engine_profile(Engine *engine, double *seconds, Error *error) {
    if (engine->explanation)
        staging_of(engine); // now, and not in whichever frame first has something to explain
    return (!engine->teacher || engine->device->run(engine->teacher->program, NULL, error)) &&
           engine->device->run(engine->program, seconds, error);
}

const Graph *engine_graph(const Engine *engine) {
    return &engine->plan.graph;
}

bool engine_read_totals(Engine *engine, Totals *totals, Error *error) {
    return engine->device->download(engine->device, totals, engine->plan.context.totals, sizeof *totals, error);
}

bool engine_write_totals(Engine *engine, const Totals *totals, Error *error) {
    return engine->device->upload(engine->device, engine->plan.context.totals, totals, sizeof *totals, error);
}

bool engine_read_detections(Engine *engine, Detection *detections, int *counts, Error *error) {
    return read_tensor(engine, engine->plan.detections, detections, error) &&
           read_tensor(engine, engine->plan.counts, counts, error);
}

Shape engine_head_shape(const Engine *engine, int level) {
    const Graph *graph = &engine->plan.graph;
    Shape shape = graph->tensors[graph->outputs[level]].shape;
    shape.channels = graph->heads.anchor_count * (BOX_FIELDS + graph->heads.class_count);
    return shape;
}

bool engine_read_head(Engine *engine, int level, float *values, Error *error) {
    return read_floats(engine, engine->plan.graph.outputs[level], engine_head_shape(engine, level).channels, values,
                       error);
}

bool engine_explain(Engine *engine, const float *const *head_gradients, Error *error) {
    for (int level = 0; level < engine->plan.graph.heads.level_count; level++)
        if (!write_floats(engine, engine->plan.seeds[level], engine_head_shape(engine, level).channels,
                          head_gradients[level], error))
            return false;
    return !engine->explanation || engine->device->run(engine->explanation, NULL, error);
}

Shape engine_watched_shape(const Engine *engine, int index) {
    return engine->plan.graph.tensors[engine->plan.watched[index]].shape;
}

bool engine_read_watched(Engine *engine, int index, float *values, float *gradients, Error *error) {
    Shape shape = engine_watched_shape(engine, index);
    int gradient = engine->plan.watched_gradients[index];
    if (gradients && gradient == NONE)
        memset(gradients, 0, shape_count(shape) * sizeof *gradients);
    return (!values || read_floats(engine, engine->plan.watched[index], shape.channels, values, error)) &&
           (!gradients || gradient == NONE || read_floats(engine, gradient, shape.channels, gradients, error));
}
