#include "nn/plan.h"

#include "base/memory.h"
#include "nn/passes/differentiate.h"

#include <limits.h>
#include <stdio.h>

static void track_origins(Graph *graph) {
    for (Parameter *parameter = graph->parameters; parameter != graph->parameters + graph->parameter_count;
         parameter++) {
        int count = (int)shape_count(parameter->shape), first = (int)parameter->offset;
        int *origin = parameter->origin = NEW(int, count);
#pragma omp simd
        for (int i = 0; i < count; i++)
            origin[i] = first + i;
    }
}

static int add_host_bytes(Graph *graph, size_t size) {
    int tensor = graph_add_tensor(graph, (Shape){1, 1, 1, (int)size}, TYPE_U8);
    graph->tensors[tensor].kept = true;
    return tensor;
}

static Node reader_of_heads(const Graph *graph, OpKind kind, const char *name) {
    Node node = {.kind = kind};
    snprintf(node.name, sizeof node.name, "%s", name);
    for (int level = 0; level < graph->heads.level_count; level++)
        node.inputs[node.input_count++] = graph->outputs[level];
    return node;
}

static void add_seeds(Plan *plan, Type precision, bool kept) {
    Graph *graph = &plan->graph;
    for (int level = 0; level < graph->heads.level_count; level++) {
        plan->seeds[level] = graph_add_tensor(graph, graph->tensors[graph->outputs[level]].shape, precision);
        graph->tensors[plan->seeds[level]].kept = kept;
    }
}

static void add_detection(Plan *plan, const EngineOptions *options) {
    Graph *graph = &plan->graph;
    Node node = reader_of_heads(graph, OP_DETECT, "detect");
    plan->detections = add_host_bytes(graph, sizeof(Detection) * options->batch * options->detect.most_detections);
    plan->counts = add_host_bytes(graph, sizeof(int) * options->batch);
    node.outputs[node.output_count++] = plan->detections;
    node.outputs[node.output_count++] = plan->counts;
    graph_insert_node(graph, graph->node_count, node);
}

static void add_distillation(Plan *plan, Type precision) {
    Graph *graph = &plan->graph;
    for (int level = 0; level < graph->heads.level_count; level++) {
        int head = graph->outputs[level], sum = graph_add_tensor(graph, graph->tensors[head].shape, precision);
        Node distill = {.kind = OP_DISTILL,
                        .name = "distill",
                        .attributes = {.level = level},
                        .input_count = 2,
                        .output_count = 1,
                        .inputs = {[DISTILL_HEAD] = head, [DISTILL_GRADIENT] = plan->seeds[level]},
                        .outputs = {sum}};
        graph_insert_node(graph, graph->node_count, distill);
        plan->seeds[level] = sum;
    }
}

static void add_loss(Plan *plan, const EngineOptions *options) {
    Graph *graph = &plan->graph;
    plan->targets = add_host_bytes(graph, sizeof(TargetList) + sizeof(Target) * options->most_targets);
    add_seeds(plan, options->precision, false);
    Node loss = reader_of_heads(graph, OP_LOSS, "loss");
    loss.inputs[loss.input_count++] = plan->targets;
    for (int level = 0; level < graph->heads.level_count; level++)
        loss.outputs[loss.output_count++] = plan->seeds[level];
    graph_insert_node(graph, graph->node_count, loss);
}

static void add_training(Plan *plan, const EngineOptions *options) {
    Graph *graph = &plan->graph;
    add_loss(plan, options);
    plan->step = add_host_bytes(graph, sizeof(StepSettings));
    plan->context.distill = options->distill;
    if (options->teacher)
        add_distillation(plan, options->precision);
    differentiate(graph, options->precision, true, plan->seeds, NULL, 0, NULL);
    Node optimize = {
        .kind = OP_OPTIMIZE, .name = "optimize", .backward = true, .input_count = 1, .inputs = {plan->step}};
    graph_insert_node(graph, graph->node_count, optimize);
}

static void add_explanation(Plan *plan, const EngineOptions *options) {
    add_seeds(plan, options->precision, true);
    differentiate(&plan->graph, options->precision, false, plan->seeds, plan->watched, options->watched_count,
                  plan->watched_gradients);
    for (int i = 0; i < options->watched_count; i++)
        if (plan->watched_gradients[i] != NONE)
            plan->graph.tensors[plan->watched_gradients[i]].kept = true;
}

static void keep_host_tensors(Plan *plan, const EngineOptions *options) {
    Graph *graph = &plan->graph;
    graph->tensors[graph->input].kept = true;
    for (int level = 0; level < graph->heads.level_count; level++)
        graph->tensors[graph->outputs[level]].kept =
            options->keep_heads || options->purpose == PURPOSE_HEADS || options->purpose == PURPOSE_EXPLAIN;
    for (int i = 0; i < options->watched_count; i++)
        graph->tensors[plan->watched[i]].kept = true;
}

static bool resize(Graph *graph, const EngineOptions *options, Error *error) {
    return graph_resize(graph, options->batch, options->height, options->width, options->precision, error);
}

static bool rewrite_forward(Plan *plan, const Device *device, const Model *model, const EngineOptions *options,
                            Error *error) {
    Graph *graph = &plan->graph;
    unsigned passes = ~options->skipped_passes;
    if (options->purpose == PURPOSE_TRAIN || options->purpose == PURPOSE_CALIBRATE)
        use_batch_statistics(graph, options->purpose == PURPOSE_CALIBRATE ? 1 : 0);
    else if (passes & PASS_FOLD)
        plan->folds = fold_batchnorms(graph, &plan->fold_count);
    if (passes & PASS_STEM)
        gather_stem(graph);
    if (!resize(graph, options, error))
        return false;
    if (passes & PASS_PAD && !(pad_channels(graph, device->channel_multiple, error) && resize(graph, options, error)))
        return false;
    split_deformable_convs(graph);
    if (passes & PASS_FUSE)
        fuse_pointwise(graph);
    bool forward_only = options->purpose == PURPOSE_HEADS || options->purpose == PURPOSE_DETECT;
    if (passes & PASS_FUSE && device->conv_activates && forward_only)
        fuse_into_convs(graph);
    if (model->spreads && device->takes_integers && forward_only) {
        plan->spreads = quantize_convs(graph, model);
        plan->spread_count = graph->tensor_count;
    }
    if (passes & PASS_SIBLINGS)
        merge_siblings(graph);
    return true;
}

static bool check_request(const Device *device, const Model *model, const EngineOptions *options, Error *error) {
    if (!device->supports(device, options->precision))
        return FAIL(error, "%s does not compute in %s", device->name, type_name(options->precision));
    if ((double)options->batch * options->height * options->width > INT_MAX / 4)
        return FAIL(error, "%d images of %dx%d are too many pixels for one batch", options->batch, options->width,
                    options->height);
    if (options->most_targets > INT_MAX / 2 / (int)sizeof(Target))
        return FAIL(error, "%d labels are too many for one batch", options->most_targets);
    return model_check_size(model, options->height, error) && model_check_size(model, options->width, error);
}

bool plan_create(Plan *plan, const Device *device, const Model *model, const EngineOptions *options, Error *error) {
    *plan = (Plan){.graph = graph_copy(&model->graph),
                   .context = {.heads = model->graph.heads,
                               .loss = options->loss,
                               .detect = options->detect,
                               .sharing = options->sharing},
                   .watched = duplicate(options->watched, options->watched_count, sizeof(int)),
                   .watched_gradients = NEW(int, options->watched_count)};
    if (!check_request(device, model, options, error))
        return false;
    plan->context.long_running = options->long_running || options->purpose == PURPOSE_TRAIN;
    Graph *graph = &plan->graph;
    unsigned passes = ~options->skipped_passes;
    track_origins(graph);
    keep_host_tensors(plan, options);
    if (!rewrite_forward(plan, device, model, options, error))
        return false;
    if (options->purpose == PURPOSE_DETECT && options->most_targets)
        add_loss(plan, options);
    if (options->purpose == PURPOSE_DETECT)
        add_detection(plan, options);
    else if (options->purpose == PURPOSE_TRAIN)
        add_training(plan, options);
    else if (options->purpose == PURPOSE_EXPLAIN)
        add_explanation(plan, options);
    if (passes & PASS_FUSE)
        fuse_gradient_sums(graph);
    if (passes & PASS_DEAD)
        drop_dead_nodes(graph);
    alias_slices(graph, device, passes & PASS_ALIAS);
    lay_out_parameters(graph, &plan->context);
    if (options->sharing.team)
        sum_gradients_in_buckets(graph, &plan->context);
    plan->arena_bytes =
        plan_memory(graph, passes & PASS_REUSE, options->purpose == PURPOSE_EXPLAIN, device->weight_gradient_lag);
    for (const Tensor *tensor = graph->tensors; tensor != graph->tensors + graph->tensor_count; tensor++)
        plan->largest_bytes = GREATER(plan->largest_bytes, shape_count(tensor->shape) * type_size(tensor->type));
    return true;
}

void plan_free(Plan *plan) {
    graph_free(&plan->graph);
    free(plan->folds);
    for (int i = 0; i < plan->spread_count; i++)
        free(plan->spreads[i]);
    free(plan->spreads);
    free(plan->watched);
    free(plan->watched_gradients);
}
