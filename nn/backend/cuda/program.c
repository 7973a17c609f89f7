// A program is one captured graph. Weight gradients branch off it, since only the optimiser waits for them.
#include "base/memory.h"
#include "nn/backend/cuda/tuner.h"

enum { ALIGNMENT = 256 };

static const Kernel *const kernels[OP_KIND_COUNT] = {
    [OP_PIXELS] = &kernel_pixels,
    [OP_DEPTHWISE] = &kernel_depthwise,
    [OP_DEPTHWISE_INPUT_GRADIENT] = &kernel_depthwise,
    [OP_DEPTHWISE_WEIGHT_GRADIENT] = &kernel_depthwise_gradient,
    [OP_BATCHNORM] = &kernel_normalize,
    [OP_BATCHNORM_GRADIENT] = &kernel_normalize_gradient,
    [OP_ACTIVATION] = &kernel_normalize,
    [OP_ACTIVATION_GRADIENT] = &kernel_normalize_gradient,
    [OP_ADD] = &kernel_add,
    [OP_MAXPOOL] = &kernel_maxpool,
    [OP_MAXPOOL_GRADIENT] = &kernel_maxpool_gradient,
    [OP_UPSAMPLE] = &kernel_upsample,
    [OP_UPSAMPLE_GRADIENT] = &kernel_upsample_gradient,
    [OP_REDUCE] = &kernel_reduce,
    [OP_BROADCAST] = &kernel_broadcast,
    [OP_SAMPLE] = &kernel_sample,
    [OP_SAMPLE_GRADIENT] = &kernel_sample_gradient,
    [OP_LOSS] = &kernel_loss,
    [OP_DISTILL] = &kernel_distill,
    [OP_SUM_GRADIENTS] = &kernel_sum_gradients,
    [OP_OPTIMIZE] = &kernel_optimize,
    [OP_DETECT] = &kernel_detect,
};

typedef struct {
    Call call;
    const Method *method; // a library's part, which comes first
    const Kernel *kernel; // ours
    size_t zeroed;        // its offset
    int awaited;          // the last weight gradient that must end before this starts, or -1
    cudaEvent_t started, ended;
} Task;

struct Program {
    Card *card;
    Context context;
    Task *tasks;
    int count;
    Type precision;
    char *weights, *zeroed, *scratch, *side_scratch;
    size_t zeroed_bytes;
    cudaGraphExec_t graph;
};

static bool is_weight_gradient(const Call *call) {
    return call->kind == OP_CONV_WEIGHT_GRADIENT;
}

// A sum of gradients must start after those on both lanes.
static bool is_aside(const Call *call) {
    return is_weight_gradient(call) || call->kind == OP_SUM_GRADIENTS;
}

static bool uses_library(const Call *call) {
    return call->kind == OP_CONV || call->kind == OP_CONV_INPUT_GRADIENT ||
           (is_weight_gradient(call) && call->gradients[CONV_WEIGHT]);
}

static const Kernel *kernel_of(const Call *call) {
    if (call->kind == OP_CONV)
        return call->parameters[CONV_BIAS] ? &kernel_bias : NULL;
    if (is_weight_gradient(call))
        return call->gradients[CONV_BIAS] ? &kernel_bias_gradient : NULL;
    return kernels[call->kind];
}

static View conv_x(const Call *call) {
    return call->kind == OP_CONV ? call->inputs[0] : is_weight_gradient(call) ? call->inputs[1] : call->outputs[0];
}

static View conv_y(const Call *call) {
    return call->kind == OP_CONV ? call->outputs[0] : call->inputs[0];
}

static size_t weight_count(const Call *call) {
    return (size_t)conv_y(call).shape.channels * call->attributes.size * call->attributes.size *
           conv_x(call).shape.channels;
}

static Operands operands_of(const Program *program, const Call *call, bool wide_gradient) {
    void *weight = call->parameters[CONV_WEIGHT];
    if (is_weight_gradient(call))
        weight = wide_gradient ? (void *)call->gradients[CONV_WEIGHT] : program->side_scratch;
    else if (program->weights)
        weight = program->weights + (call->parameters[CONV_WEIGHT] - program->context.stores[STORE_VALUES]) *
                                        type_size(program->precision);
    return (Operands){conv_x(call).data, weight, conv_y(call).data};
}

static Launch launch_on(const Program *program, const Lane *lane) {
    return (Launch){.stream = lane->stream,
                    .exchange = program->card->exchange,
                    .processors = program->card->processors,
                    .context = &program->context,
                    .scratch = program->scratch,
                    .weights = program->weights,
                    .precision = program->precision};
}

static bool enqueue_task(const Program *program, const Task *task, const Lane *lane, Error *error) {
    const Call *call = &task->call;
    Launch launch = launch_on(program, lane);
    launch.zeroed = program->zeroed + task->zeroed;
    if (task->method) {
        bool wide = task->method->wide_gradient || program->precision == TYPE_F32;
        if (!task->method->run(task->method, program->card, lane, operands_of(program, call, wide), error))
            return false;
        if (is_weight_gradient(call) && !wide)
            launch_widen(&launch, program->side_scratch, call->gradients[CONV_WEIGHT], weight_count(call));
    }
    if (task->kernel)
        task->kernel->launch(&launch, call);
    return exchange_check(launch.exchange, error) && CUDA(cudaGetLastError(), error);
}

static bool clear(const Program *program, Error *error) {
    return !program->zeroed_bytes ||
           CUDA(cudaMemsetAsync(program->zeroed, 0, program->zeroed_bytes, program->card->main.stream), error);
}

static bool enqueue_program(void *argument, Error *error) {
    const Program *program = argument;
    const Lane *main = &program->card->main, *side = &program->card->side;
    const Task *last_aside = NULL;
    bool ok = clear(program, error);
    for (const Task *task = program->tasks; ok && task != program->tasks + program->count; task++) {
        if (is_aside(&task->call)) {
            last_aside = task;
            ok = CUDA(cudaEventRecord(task->started, main->stream), error) &&
                 CUDA(cudaStreamWaitEvent(side->stream, task->started, 0), error) &&
                 enqueue_task(program, task, side, error) && CUDA(cudaEventRecord(task->ended, side->stream), error);
        } else {
            ok = (task->awaited < 0 ||
                  CUDA(cudaStreamWaitEvent(main->stream, program->tasks[task->awaited].ended, 0), error)) &&
                 enqueue_task(program, task, main, error);
        }
    }
    return ok && (!last_aside || CUDA(cudaStreamWaitEvent(main->stream, last_aside->ended, 0), error));
}

static bool overlap(View a, View b) {
    const char *a_end = (char *)a.data + ((shape_rows(a.shape) - 1) * a.stride + a.shape.channels) * type_size(a.type);
    const char *b_end = (char *)b.data + ((shape_rows(b.shape) - 1) * b.stride + b.shape.channels) * type_size(b.type);
    return (char *)a.data < b_end && (char *)b.data < a_end;
}

// The arena is reused, so a call may be about to overwrite what a weight gradient still reads.
static bool must_await(const Call *call, const Call *aside) {
    for (int i = 0; is_weight_gradient(aside) && i < call->output_count; i++)
        if (overlap(call->outputs[i], aside->inputs[0]) || overlap(call->outputs[i], aside->inputs[1]))
            return true;
    return call->kind == OP_OPTIMIZE;
}

static void order_lanes(Program *program) {
    for (int i = 0, ended = -1; i < program->count; i++) {
        Task *task = &program->tasks[i];
        task->awaited = -1;
        for (int earlier = i - 1; earlier > ended; earlier--)
            if (is_aside(&program->tasks[earlier].call) && must_await(&task->call, &program->tasks[earlier].call))
                task->awaited = ended = earlier;
    }
}

static bool allocate_buffers(Program *program, Error *error) {
    Device *device = &program->card->device;
    size_t scratch = 0, side_scratch = 0;
    for (Task *task = program->tasks; task != program->tasks + program->count; task++) {
        Needs needs =
            task->kernel && task->kernel->needs ? task->kernel->needs(&program->context, &task->call) : (Needs){0};
        task->zeroed = program->zeroed_bytes;
        program->zeroed_bytes += ROUND_UP(needs.zeroed, ALIGNMENT);
        scratch = GREATER(scratch, needs.scratch);
        if (uses_library(&task->call))
            program->precision = conv_x(&task->call).type;
        if (is_weight_gradient(&task->call))
            side_scratch = GREATER(side_scratch, weight_count(&task->call) * type_size(program->precision));
    }
    scratch = ROUND_UP(scratch, ALIGNMENT);
    side_scratch = ROUND_UP(side_scratch, ALIGNMENT);
    size_t weights = program->precision == TYPE_F32 ? 0 : program->context.value_count * type_size(program->precision);
    program->zeroed = device->allocate(device, program->zeroed_bytes + scratch + side_scratch + weights, error);
    if (!program->zeroed)
        return false;
    program->scratch = program->zeroed + program->zeroed_bytes;
    program->side_scratch = program->scratch + scratch;
    program->weights = weights ? program->side_scratch + side_scratch : NULL;
    return true;
}

static bool prepare_task(Program *program, Task *task, Error *error) {
    const Call *call = &task->call;
    if (!CUDA(cudaEventCreate(&task->started), error) || !CUDA(cudaEventCreate(&task->ended), error))
        return false;
    // The detector numbers an image's candidates in 32 bits.
    if (call->kind == OP_DETECT && shape_count(call->inputs[0].shape) / call->inputs[0].shape.batch > UINT32_MAX / 2)
        return FAIL(error, "too many cells and classes for one image on a GPU; use a smaller size");
    if (!uses_library(call))
        return true;
    View x = conv_x(call), y = conv_y(call);
    Problem problem = {
        call->kind,          x.type, y.type, x.shape, y.shape, call->attributes.size, call->attributes.stride,
        call->attributes.pad};
    task->method = tuner_choose(program->card->tuner, &problem, operands_of(program, call, true),
                                program->context.long_running, error);
    return task->method != NULL;
}

Program *program_compile(Device *device, const Context *context, const Call *calls, int count, Error *error) {
    Program *program = NEW(Program, 1);
    *program = (Program){.card = (Card *)device, .context = *context, .tasks = NEW(Task, count), .count = count};
    for (int i = 0; i < count; i++)
        program->tasks[i] = (Task){.call = calls[i], .kernel = kernel_of(&calls[i])};
    order_lanes(program);
    bool ok = allocate_buffers(program, error);
    for (int i = 0; ok && i < count; i++) {
        ok = prepare_task(program, &program->tasks[i], error);
        if (!ok)
            error_prefix(error, "%s", calls[i].name);
    }
    tuner_save(program->card->tuner);
    if (ok && capture_graph(program->card, enqueue_program, program, &program->graph, error))
        return program;
    program_free(program);
    return NULL;
}

bool program_load_weights(Program *program, Error *error) {
    Launch launch = launch_on(program, &program->card->main);
    if (program->weights)
        launch_narrow(&launch, program->context.stores[STORE_VALUES], program->weights, program->context.value_count);
    return CUDA(cudaGetLastError(), error);
}

// One call after another, so the sum is more than a graph's time.
static bool profile(Program *program, double *seconds, Error *error) {
    const Lane *lane = &program->card->main;
    bool ok = clear(program, error);
    for (const Task *task = program->tasks; ok && task != program->tasks + program->count; task++)
        ok = CUDA(cudaEventRecord(task->started, lane->stream), error) && enqueue_task(program, task, lane, error) &&
             CUDA(cudaEventRecord(task->ended, lane->stream), error);
    ok = ok && CUDA(cudaStreamSynchronize(lane->stream), error);
    for (int i = 0; ok && i < program->count; i++) {
        float milliseconds = 0;
        ok = CUDA(cudaEventElapsedTime(&milliseconds, program->tasks[i].started, program->tasks[i].ended), error);
        seconds[i] += 1e-3 * milliseconds;
    }
    return ok;
}

bool program_run(Program *program, double *seconds, Error *error) {
    return seconds ? profile(program, seconds, error)
                   : CUDA(cudaGraphLaunch(program->graph, program->card->main.stream), error);
}

void program_free(Program *program) {
    program->card->device.release(&program->card->device, program->zeroed);
    if (program->graph)
        cudaGraphExecDestroy(program->graph);
    for (Task *task = program->tasks; task != program->tasks + program->count; task++) {
        if (task->started)
            cudaEventDestroy(task->started);
        if (task->ended)
            cudaEventDestroy(task->ended);
    }
    free(program->tasks);
    free(program);
}
