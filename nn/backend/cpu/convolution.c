#include "nn/backend/cpu/convolution.h"

void free_flat_plan(Plan *plan) {
    free(plan);
}

// oneDNN is as fast as ours or faster on plain passes, above all narrow ones. Ours measure faster where it would have
// to copy a slice, stride or apply an activation, on weight gradients, and on 1x1 input gradients in f32.
static bool suits_dnnl(const Cpu *cpu, const Call *call, const Workspace *work) {
    Sweep sweep = sweep_of(call);
    bool bf16 = sweep.source.type == TYPE_BF16;
    if (sweep.source.type == TYPE_U8) // its sums go through memory, which only AMX on a deep filter can make up for
        return cpu->has_tiles && sweep_filter_size(&sweep) >= 256;
    if (bf16 && cpu->has_tiles)
        return true;
    // libespalier has no oneDNN, and must detect the same. Rounding to bf16 would magnify another order of sums.
    if (!work->context->stores[STORE_GRADIENTS] && sweep.target.type == TYPE_BF16)
        return false;
    if (call->kind == OP_CONV_WEIGHT_GRADIENT || (!bf16 && sweep.backward && sweep.attributes.size == 1))
        return false;
    return sweep.attributes.stride == 1 && sweep.attributes.activation == ACTIVATION_LINEAR &&
           !view_is_slice(&sweep.source) && !view_is_slice(&sweep.target);
}

// Counts multiplications. Transforming a value costs about as much as `lanes` of them, and a weight half as much again.
static bool suits_winograd(const Cpu *cpu, const Call *call, const Workspace *work) {
    (void)work;
    Sweep sweep = sweep_of(call);
    int lanes = cpu->kernels->lanes;
    double sources = sweep.source.shape.channels, targets = sweep.target.shape.channels, pairs = sources * targets;
    size_t tiles = (size_t)sweep.target.shape.batch * DIVIDE_UP(sweep.height, 4) * DIVIDE_UP(sweep.width, 4);
    double points = (double)tiles * (sweep.attributes.stride == 1 ? 36 : 81);
    double cost = points * (pairs + lanes * (sources + targets)) + 36 * pairs * 1.5 * lanes;
    // The other methods are further from the peak on weight gradients.
    return cost < (call->kind == OP_CONV_WEIGHT_GRADIENT ? 1.05 : 0.95) * 9 * (double)sweep.points * pairs;
}

static void offer(Cpu *cpu, MethodChoice choice) {
    if (choice.method)
        cpu->choices[cpu->choice_count++] = choice;
}

const Method *convolution_choose_methods(Cpu *cpu, const Method *forced) {
    const Kernels *kernels = cpu->kernels;
    offer(cpu, forced ? (MethodChoice){forced, NULL} : (MethodChoice){kernels->winograd, suits_winograd});
    // Winograd's method takes few calls, so forcing it leaves the rest as they were.
    if (kernels == &kernels_baseline || (forced && forced != kernels->winograd)) {
        offer(cpu, (MethodChoice){kernels->blas, NULL});
        offer(cpu, (MethodChoice){kernels->direct, NULL});
    } else {
        offer(cpu, (MethodChoice){dnnl_method(), suits_dnnl});
        offer(cpu, (MethodChoice){kernels->direct, NULL});
        offer(cpu, (MethodChoice){dnnl_method(), NULL});
        offer(cpu, (MethodChoice){kernels->blas, NULL});
    }
    return forced ? forced : cpu->choices[1].method;
}

Plan *convolution_plan(const Cpu *cpu, const Call *call, const Workspace *work, const Method **method) {
    Plan *plan = NULL;
    for (const MethodChoice *choice = cpu->choices; !plan && choice < cpu->choices + cpu->choice_count; choice++) {
        *method = choice->method;
        plan = !choice->suits || choice->suits(cpu, call, work) ? choice->method->plan(call, work) : NULL;
    }
    return plan;
}

// Of the taps that reach a phase of the input gradient, the last in the filter reads the earliest dy.
static TapRun backward_taps(Attributes attributes, int phase) {
    int stride = attributes.stride, first = (phase + attributes.pad) % stride;
    int count = first < attributes.size ? DIVIDE_UP(attributes.size - first, stride) : 0;
    int last = first + (count - 1) * stride;
    return (TapRun){count, count ? (phase + attributes.pad - last) / stride : 0, last, -stride};
}

TapRun sweep_taps(const Sweep *sweep, int phase) {
    if (!sweep->backward)
        return (TapRun){sweep->attributes.size, 0, 0, 1};
    TapRun taps = backward_taps(sweep->attributes, phase);
    taps.offset += sweep->pad;
    return taps;
}

Sweep sweep_of(const Call *call) {
    bool weights = call->kind == OP_CONV_WEIGHT_GRADIENT;
    Attributes attributes = call->attributes;
    Sweep sweep = {.source = call->inputs[weights ? 1 : 0],
                   .target = weights ? call->inputs[0] : call->outputs[0],
                   .attributes = attributes,
                   .backward = call->kind == OP_CONV_INPUT_GRADIENT};
    if (call->kind != OP_CONV)
        sweep.attributes.activation = ACTIVATION_LINEAR;
    sweep.source_step = sweep.backward ? 1 : attributes.stride;
    sweep.phases = sweep.backward ? attributes.stride : 1;
    sweep.pad = sweep.backward ? 0 : attributes.pad;
    for (int phase = 0; sweep.backward && phase < sweep.phases; phase++)
        sweep.pad = GREATER(sweep.pad, -backward_taps(attributes, phase).offset);
    for (int phase = 0; phase < sweep.phases; phase++) {
        TapRun taps = sweep_taps(&sweep, phase);
        sweep.window = GREATER(sweep.window, taps.offset + taps.count);
    }
    sweep.height = DIVIDE_UP(sweep.target.shape.height, sweep.phases);
    sweep.width = DIVIDE_UP(sweep.target.shape.width, sweep.phases);
    sweep.points = (size_t)sweep.target.shape.batch * sweep.height * sweep.width;
    return sweep;
}

static size_t filter_inputs(const Sweep *sweep) {
    return sweep->backward ? sweep->target.shape.channels : sweep->source.shape.channels;
}

size_t sweep_weight(const Sweep *sweep, TapRun rows, TapRun columns, int y, int x) {
    int tap = (rows.weight + y * rows.step) * sweep->attributes.size + columns.weight + x * columns.step;
    return tap * filter_inputs(sweep);
}

size_t sweep_filter_size(const Sweep *sweep) {
    return filter_inputs(sweep) * sweep->attributes.size * sweep->attributes.size;
}
