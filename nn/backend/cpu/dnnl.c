// Convolutions by oneDNN 2 or 3. It wants dense tensors, so a slice of a wider one goes through the scratch memory.
// In int8 it gives only the sums: its zero points and output scales are for whole tensors, and ours for each channel.
#include "nn/backend/cpu/convolution.h"

#include <dnnl.h>
#include <string.h>

// The three tensors of a convolution, or their gradients, and its bias.
enum { X, Y, WEIGHTS, BIAS, OPERANDS };

typedef dnnl_memory_desc_t Layout; // a handle in version 3, a structure before

#if DNNL_VERSION_MAJOR >= 3
#define LAYOUT(layout) (layout)
#define LAYOUT_CREATE dnnl_memory_desc_create_with_tag
#define LAYOUT_DESTROY(layout) dnnl_memory_desc_destroy(layout)
#define APPEND_ACTIVATION(operations, ...) dnnl_post_ops_append_eltwise(operations, __VA_ARGS__)
#else
#define LAYOUT(layout) (&(layout))
#define LAYOUT_CREATE dnnl_memory_desc_init_by_tag
#define LAYOUT_DESTROY(layout) (void)(layout)
#define APPEND_ACTIVATION(operations, ...) dnnl_post_ops_append_eltwise(operations, 1, __VA_ARGS__)
#endif

typedef struct {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_memory_t scratchpad;
} Primitive;

typedef struct {
    Plan plan;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    Primitive convolution, reorder; // the reorder leads to oneDNN's layout of weights, or from that of their gradient
    View views[2];                  // X and Y as oneDNN sees them; without data, they are in the scratch memory
    dnnl_memory_t memories[OPERANDS], plain_weights;
    size_t places[OPERANDS]; // in the scratch memory, after the scratchpads
} DnnlPlan;

static bool has_bias(const Call *call) {
    return call->kind == OP_CONV ? call->parameters[CONV_BIAS] && !call_is_integer(call)
                                 : call->kind == OP_CONV_WEIGHT_GRADIENT && call->gradients[CONV_BIAS];
}

// Only the weights' layouts are named "any", and their bytes are signed.
static dnnl_data_type_t data_type(Type type, dnnl_format_tag_t tag) {
    if (type == TYPE_U8)
        return tag == dnnl_format_tag_any ? dnnl_s8 : dnnl_u8;
    return type == TYPE_BF16 ? dnnl_bf16 : dnnl_f32;
}

static bool create_layout(Layout *layout, Shape shape, Type type, dnnl_format_tag_t tag) {
    dnnl_dims_t dims = {shape.batch, shape.channels, shape.height, shape.width};
    return LAYOUT_CREATE(layout, tag == dnnl_x ? 1 : 4, dims, data_type(type, tag), tag) == dnnl_success;
}

static bool add_activation(dnnl_primitive_attr_t attributes, Activation activation) {
    static const struct {
        dnnl_alg_kind_t algorithm;
        float alpha, beta;
    } forms[ACTIVATION_COUNT] = {
        [ACTIVATION_SILU] = {dnnl_eltwise_swish, 1, 0},
        [ACTIVATION_RELU] = {dnnl_eltwise_relu, 0, 0},
        [ACTIVATION_LEAKY] = {dnnl_eltwise_relu, 0.1f, 0},
        [ACTIVATION_HARDSWISH] = {dnnl_eltwise_hardswish, 1.0f / 6, 0.5f},
        [ACTIVATION_SIGMOID] = {dnnl_eltwise_logistic, 0, 0},
        [ACTIVATION_MISH] = {dnnl_eltwise_mish, 0, 0},
    };
    if (activation == ACTIVATION_LINEAR)
        return true;
    dnnl_post_ops_t operations = NULL;
    bool ok =
        !dnnl_post_ops_create(&operations) &&
        !APPEND_ACTIVATION(operations, forms[activation].algorithm, forms[activation].alpha, forms[activation].beta) &&
        !dnnl_primitive_attr_set_post_ops(attributes, operations);
    dnnl_post_ops_destroy(operations);
    return ok;
}

static bool describe(dnnl_primitive_desc_t *result, const DnnlPlan *plan, OpKind kind, const Layout *layouts,
                     const_dnnl_primitive_attr_t attributes, const_dnnl_primitive_desc_t hint) {
    Attributes window = plan->plan.call->attributes;
    int pad = call_is_integer(plan->plan.call) ? 0 : window.pad;
    dnnl_dims_t strides = {window.stride, window.stride}, pads = {pad, pad};
    dnnl_prop_kind_t purpose = plan->plan.call->kind == OP_CONV ? dnnl_forward_inference : dnnl_forward_training;
    dnnl_alg_kind_t direct = dnnl_convolution_direct;
    __typeof__(LAYOUT(*layouts)) x = LAYOUT(layouts[X]), y = LAYOUT(layouts[Y]), weights = LAYOUT(layouts[WEIGHTS]),
                                 bias = has_bias(plan->plan.call) ? LAYOUT(layouts[BIAS]) : NULL;
#if DNNL_VERSION_MAJOR >= 3
    dnnl_dims_t gaps = {0, 0};
    if (kind == OP_CONV)
        return !dnnl_convolution_forward_primitive_desc_create(result, plan->engine, purpose, direct, x, weights, bias,
                                                               y, strides, gaps, pads, pads, attributes);
    if (kind == OP_CONV_INPUT_GRADIENT)
        return !dnnl_convolution_backward_data_primitive_desc_create(result, plan->engine, direct, x, weights, y,
                                                                     strides, gaps, pads, pads, hint, attributes);
    return !dnnl_convolution_backward_weights_primitive_desc_create(result, plan->engine, direct, x, weights, bias, y,
                                                                    strides, gaps, pads, pads, hint, attributes);
#else
    dnnl_convolution_desc_t operation;
    dnnl_status_t status;
    if (kind == OP_CONV)
        status =
            dnnl_convolution_forward_desc_init(&operation, purpose, direct, x, weights, bias, y, strides, pads, pads);
    else if (kind == OP_CONV_INPUT_GRADIENT)
        status = dnnl_convolution_backward_data_desc_init(&operation, direct, x, weights, y, strides, pads, pads);
    else
        status =
            dnnl_convolution_backward_weights_desc_init(&operation, direct, x, weights, bias, y, strides, pads, pads);
    return !status && !dnnl_primitive_desc_create(result, &operation, attributes, plan->engine, hint);
#endif
}

static Shape weight_shape(const DnnlPlan *plan) {
    int size = plan->plan.call->attributes.size;
    return (Shape){plan->views[Y].shape.channels, size, size, plan->views[X].shape.channels};
}

static bool describe_as(dnnl_primitive_desc_t *result, const DnnlPlan *plan, OpKind kind,
                        const_dnnl_primitive_attr_t attributes, const_dnnl_primitive_desc_t hint) {
    const View *x = &plan->views[X], *y = &plan->views[Y];
    Layout layouts[OPERANDS] = {0};
    bool ok = create_layout(&layouts[X], x->shape, x->type, dnnl_nhwc) &&
              create_layout(&layouts[Y], y->shape, y->type, dnnl_nhwc) &&
              create_layout(&layouts[WEIGHTS], weight_shape(plan), kind == OP_CONV_WEIGHT_GRADIENT ? TYPE_F32 : x->type,
                            dnnl_format_tag_any) &&
              create_layout(&layouts[BIAS], (Shape){y->shape.channels, 1, 1, 1}, TYPE_F32, dnnl_x) &&
              describe(result, plan, kind, layouts, attributes, hint);
    for (int i = 0; i < OPERANDS; i++)
        LAYOUT_DESTROY(layouts[i]);
    return ok;
}

static int argument_of(OpKind kind, int operand) {
    static const int forward[] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS};
    static const int inputs[] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS};
    static const int weights[] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS};
    return (kind == OP_CONV ? forward : kind == OP_CONV_INPUT_GRADIENT ? inputs : weights)[operand];
}

#define QUERY(primitive, argument)                                                                                     \
    dnnl_primitive_desc_query_md((primitive)->description, dnnl_query_exec_arg_md, argument)

static size_t argument_size(const Primitive *primitive, int argument) {
    return whole_lines(dnnl_memory_desc_get_size(QUERY(primitive, argument)));
}

static bool create_memory(const DnnlPlan *plan, const Primitive *primitive, int argument, dnnl_memory_t *memory) {
    return !dnnl_memory_create(memory, QUERY(primitive, argument), plan->engine, DNNL_MEMORY_NONE);
}

static bool create_primitive(const DnnlPlan *plan, Primitive *primitive) {
    return !dnnl_primitive_create(&primitive->primitive, primitive->description) &&
           create_memory(plan, primitive, DNNL_ARG_SCRATCHPAD, &primitive->scratchpad);
}

static bool create_convolution(DnnlPlan *plan, dnnl_primitive_attr_t attributes) {
    const Call *call = plan->plan.call;
    dnnl_primitive_desc_t hint = NULL;
    bool ok = call->kind == OP_CONV ? call_is_integer(call) || add_activation(attributes, call->attributes.activation)
                                    : describe_as(&hint, plan, OP_CONV, NULL, NULL);
    ok = ok && describe_as(&plan->convolution.description, plan, call->kind, attributes, hint);
    dnnl_primitive_desc_destroy(hint);
    // Its plain loops are far slower than OpenBLAS.
    const char *name = NULL;
    ok = ok && !dnnl_primitive_desc_query(plan->convolution.description, dnnl_query_impl_info_str, 0, &name) &&
         strncmp(name, "ref", 3) != 0 && create_primitive(plan, &plan->convolution);
    for (int i = 0; ok && i < (has_bias(call) ? OPERANDS : BIAS); i++)
        ok = create_memory(plan, &plan->convolution, argument_of(call->kind, i), &plan->memories[i]);
    return ok;
}

static bool create_reorder(DnnlPlan *plan, dnnl_primitive_attr_t attributes) {
    OpKind kind = plan->plan.call->kind;
    bool outward = kind == OP_CONV_WEIGHT_GRADIENT;
    __auto_type own = QUERY(&plan->convolution, argument_of(kind, WEIGHTS));
    Layout plain = {0};
    bool ok =
        create_layout(&plain, weight_shape(plan), TYPE_F32, dnnl_ohwi) &&
        !dnnl_reorder_primitive_desc_create(&plan->reorder.description, outward ? own : LAYOUT(plain), plan->engine,
                                            outward ? LAYOUT(plain) : own, plan->engine, attributes) &&
        create_primitive(plan, &plan->reorder) &&
        create_memory(plan, &plan->reorder, outward ? DNNL_ARG_TO : DNNL_ARG_FROM, &plan->plain_weights);
    LAYOUT_DESTROY(plain);
    return ok;
}

static bool create_with_attributes(DnnlPlan *plan, bool (*create)(DnnlPlan *, dnnl_primitive_attr_t)) {
    dnnl_primitive_attr_t attributes = NULL;
    bool ok = !dnnl_primitive_attr_create(&attributes) &&
              !dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user) &&
              create(plan, attributes);
    dnnl_primitive_attr_destroy(attributes);
    return ok;
}

static void place_operands(DnnlPlan *plan) {
    OpKind kind = plan->plan.call->kind;
    size_t end =
        argument_size(&plan->convolution, DNNL_ARG_SCRATCHPAD) + argument_size(&plan->reorder, DNNL_ARG_SCRATCHPAD);
    for (int i = X; i <= WEIGHTS; i++) {
        size_t size = argument_size(&plan->convolution, argument_of(kind, i));
        plan->places[i] = end;
        if (i == WEIGHTS ? kind == OP_CONV_WEIGHT_GRADIENT : !plan->views[i].data)
            end += size;
        else if (i == WEIGHTS)
            plan->plan.packed_size = size;
    }
    plan->plan.scratch_size = end;
}

static void free_primitive(Primitive *primitive) {
    dnnl_memory_destroy(primitive->scratchpad);
    dnnl_primitive_destroy(primitive->primitive);
    dnnl_primitive_desc_destroy(primitive->description);
}

static void free_plan(Plan *base) {
    DnnlPlan *plan = (DnnlPlan *)base;
    for (int i = 0; i < OPERANDS; i++)
        dnnl_memory_destroy(plan->memories[i]);
    dnnl_memory_destroy(plan->plain_weights);
    free_primitive(&plan->convolution);
    free_primitive(&plan->reorder);
    dnnl_stream_destroy(plan->stream);
    dnnl_engine_destroy(plan->engine);
    free(plan);
}

static View own_view(const Call *call, int operand) {
    Sweep sweep = sweep_of(call);
    return (operand == X) == sweep.backward ? sweep.target : sweep.source;
}

static View seen_view(const Call *call, int operand) {
    View view = own_view(call, operand);
    bool integer = call_is_integer(call);
    if (integer && operand == Y)
        return view_dense(NULL, view.shape, TYPE_F32);
    int pad = integer ? call->attributes.pad : 0;
    view.shape.height += 2 * pad;
    view.shape.width += 2 * pad;
    bool summed = operand == Y && call->kind == OP_CONV && call->input_count > 1;
    return pad || summed || view_is_slice(&view) ? view_dense(NULL, view.shape, view.type) : view;
}

static Plan *plan_call(const Call *call, const Workspace *work) {
    (void)work;
    DnnlPlan *plan = NEW(DnnlPlan, 1);
    plan->plan.call = call;
    plan->views[X] = seen_view(call, X);
    plan->views[Y] = seen_view(call, Y);
    if (dnnl_engine_create(&plan->engine, dnnl_cpu, 0) ||
        dnnl_stream_create(&plan->stream, plan->engine, dnnl_stream_default_flags) ||
        !create_with_attributes(plan, create_convolution) || !create_with_attributes(plan, create_reorder)) {
        free_plan(&plan->plan);
        return NULL;
    }
    place_operands(plan);
    return &plan->plan;
}

// `arguments` has room for one more.
static bool execute(const DnnlPlan *plan, const Primitive *primitive, const Workspace *work, dnnl_exec_arg_t *arguments,
                    void *const *data, int count) {
    for (int i = 0; i < count; i++)
        if (dnnl_memory_set_data_handle(arguments[i].memory, data[i]))
            return false;
    arguments[count] = (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, primitive->scratchpad};
    return !dnnl_memory_set_data_handle(primitive->scratchpad, work->scratch) &&
           !dnnl_primitive_execute(primitive->primitive, plan->stream, count + 1, arguments) &&
           !dnnl_stream_wait(plan->stream);
}

static bool reorder(const DnnlPlan *plan, const Workspace *work, float *plain, void *own) {
    bool outward = plan->plan.call->kind == OP_CONV_WEIGHT_GRADIENT;
    dnnl_exec_arg_t arguments[3] = {{outward ? DNNL_ARG_TO : DNNL_ARG_FROM, plan->plain_weights},
                                    {outward ? DNNL_ARG_FROM : DNNL_ARG_TO, plan->memories[WEIGHTS]}};
    return execute(plan, &plan->reorder, work, arguments, (void *[]){plain, own}, 2);
}

static bool pack(const Plan *plan, const Workspace *work, void *packed) {
    return reorder((const DnnlPlan *)plan, work, plan->call->parameters[CONV_WEIGHT], packed);
}

static void pad_bytes(const Call *call, View padded) {
    const View *x = &call->inputs[0];
    int pad = call->attributes.pad, channels = x->shape.channels;
#pragma omp parallel for collapse(2)
    for (int image = 0; image < x->shape.batch; image++)
        for (int y = -pad; y < x->shape.height + pad; y++)
            for (int column = -pad; column < x->shape.width + pad; column++) {
                uint8_t *target = (uint8_t *)view_row(&padded, view_row_at(&padded, image, y + pad, column + pad));
                bool inside = y >= 0 && y < x->shape.height && column >= 0 && column < x->shape.width;
                if (inside)
                    memcpy(target, view_row(x, view_row_at(x, image, y, column)), channels);
                for (int channel = 0; !inside && channel < channels; channel++)
                    target[channel] = (uint8_t)call->parameters[CONV_ZEROS][channel];
            }
}

static void copy_in(const Call *call, const Workspace *work, View staged, View source) {
    Call copy = {.kind = OP_ADD, .input_count = 1, .output_count = 1, .inputs = {source}, .outputs = {staged}};
    if (call_is_integer(call))
        pad_bytes(call, staged);
    else
        work->kernels->of_kind[OP_ADD]->run(&copy, work);
}

// The call's residual, if it has one, is the second input of either kind.
static void copy_out(const Call *call, const Workspace *work, View staged) {
    Call ending = *call;
    ending.kind = call_is_integer(call) ? OP_REQUANTIZE : OP_ADD;
    ending.inputs[0] = staged;
    work->kernels->of_kind[ending.kind]->run(&ending, work);
}

static bool run(const Plan *base, const Workspace *work, const void *packed) {
    const DnnlPlan *plan = (const DnnlPlan *)base;
    const Call *call = base->call;
    int written = call->kind == OP_CONV ? Y : call->kind == OP_CONV_INPUT_GRADIENT ? X : WEIGHTS;
    void *data[OPERANDS] = {[WEIGHTS] = written == WEIGHTS ? work->scratch + plan->places[WEIGHTS] : (void *)packed,
                            [BIAS] = written == WEIGHTS ? call->gradients[CONV_BIAS] : call->parameters[CONV_BIAS]};
    View views[2] = {plan->views[X], plan->views[Y]};
    for (int i = X; i <= Y; i++) {
        data[i] = views[i].data = views[i].data ? views[i].data : work->scratch + plan->places[i];
        if (!plan->views[i].data && i != written)
            copy_in(call, work, views[i], own_view(call, i));
    }
    dnnl_exec_arg_t arguments[OPERANDS + 1];
    for (int i = 0; i < OPERANDS; i++)
        arguments[i] = (dnnl_exec_arg_t){argument_of(call->kind, i), plan->memories[i]};
    if (!execute(plan, &plan->convolution, work, arguments, data, has_bias(call) ? OPERANDS : BIAS))
        return false;
    if (written == WEIGHTS)
        return !call->gradients[CONV_WEIGHT] || reorder(plan, work, call->gradients[CONV_WEIGHT], data[WEIGHTS]);
    if (!plan->views[written].data)
        copy_out(call, work, views[written]);
    return true;
}

const Method *dnnl_method(void) {
    static const Method method = {"oneDNN", plan_call, pack, run, free_plan};
    return &method;
}
