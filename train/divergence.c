#include "train/divergence.h"

#include "base/memory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// Infinite if one of them is not a number.
static float largest_magnitude(const float *values, size_t count) {
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isnan(values[i]) ? INFINITY : GREATER(largest, fabsf(values[i]));
    return largest;
}

// The names of nodes and parameters start with their layer's.
static Origin origin_in(const char *pass, const char *name) {
    Origin origin;
    snprintf(origin.text, sizeof origin.text, "the %s pass of layer %.*s", pass, (int)strcspn(name, "."), name);
    return origin;
}

// The layers' outputs and the heads, in the order in which they are computed.
static int *list_outputs(const Graph *graph, int *count) {
    int *tensors = NULL;
    for (const Node *node = graph->nodes; node != graph->nodes + graph->node_count; node++)
        for (int i = 0; i < node->output_count; i++)
            if (graph->tensors[node->outputs[i]].name[0] || node->attributes.precise)
                APPEND(tensors, *count, node->outputs[i]);
    return tensors;
}

static bool inspect_output(Engine *engine, int index, const Graph *graph, int tensor, Origin *origin, Error *error) {
    size_t count = shape_count(engine_watched_shape(engine, index));
    float *values = NEW(float, count);
    bool ok = engine_read_watched(engine, index, values, NULL, error);
    const char *name = graph->tensors[tensor].name;
    if (ok && isinf(largest_magnitude(values, count)))
        *origin = origin_in("forward", name[0] ? name : graph->nodes[graph_producer(graph, tensor)].name);
    free(values);
    return ok;
}

static bool search_forward(Device *device, const Model *model, EngineOptions options, const uint8_t *pixels,
                           Origin *origin, Error *error) {
    int *tensors = list_outputs(&model->graph, &options.watched_count);
    options.watched = tensors;
    Engine *engine = engine_create(device, model, &options, error);
    bool ok = engine && engine_write_pixels(engine, pixels, error) && engine_run(engine, error);
    for (int i = 0; ok && !origin->text[0] && i < options.watched_count; i++)
        ok = inspect_output(engine, i, &model->graph, tensors[i], origin, error);
    engine_free(engine);
    free(tensors);
    return ok;
}

// The last layer whose gradient is not finite, since it passes that on to the earlier ones. Where only the norm of
// them all overflowed, the one with the largest.
static Origin search_backward(const Graph *graph, const float *gradients) {
    Origin origin = {0};
    float worst = 0;
    for (int i = graph->parameter_count - 1; i >= 0; i--) {
        const Parameter *parameter = &graph->parameters[i];
        float largest = largest_magnitude(gradients + parameter->offset, shape_count(parameter->shape));
        if (parameter_is_trained(parameter) && largest > worst) {
            worst = largest;
            origin = origin_in("backward", parameter->name);
        }
    }
    return origin;
}

static uint8_t *room_for_pixels(const Stepper *stepper) {
    return NEW(uint8_t, (size_t)stepper->images * stepper->size * stepper->size * 3);
}

static EngineOptions forward_options(const Stepper *stepper, Purpose purpose, int images, Type precision) {
    return (EngineOptions){
        .purpose = purpose, .batch = images, .height = stepper->size, .width = stepper->size, .precision = precision};
}

bool divergence_in_training(Stepper *stepper, Device *device, Type precision, const Model *model, Origin *origin,
                            Error *error) {
    *origin = (Origin){0};
    EngineOptions options = forward_options(stepper, PURPOSE_CALIBRATE, stepper->images, precision);
    Model *trained = model_copy(model);
    uint8_t *pixels = room_for_pixels(stepper);
    float *gradients = NEW(float, model->graph.value_count);
    bool ok = engine_read_pixels(stepper->engine, pixels, error) &&
              engine_save(stepper->engine, STORE_VALUES, trained->values, error) &&
              engine_save(stepper->engine, STORE_ACCUMULATED, gradients, error);
    stepper_close(stepper);
    ok = ok && search_forward(device, trained, options, pixels, origin, error);
    if (ok && !origin->text[0])
        *origin = search_backward(&model->graph, gradients);
    free(gradients);
    free(pixels);
    model_free(trained);
    return ok;
}

bool divergence_in_use(Stepper *stepper, Device *device, Type precision, const Model *model, Origin *origin,
                       Error *error) {
    *origin = (Origin){0};
    uint8_t *pixels = room_for_pixels(stepper);
    bool ok =
        engine_read_pixels(stepper->engine, pixels, error) &&
        search_forward(device, model, forward_options(stepper, PURPOSE_HEADS, 1, precision), pixels, origin, error);
    free(pixels);
    return ok;
}
