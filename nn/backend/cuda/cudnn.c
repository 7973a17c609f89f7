// Convolutions through cuDNN 9's backend API.
#include "base/memory.h"
#include "nn/backend/cuda/handles.h"

typedef cudnnBackendDescriptor_t Descriptor;

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} Setting;

// Owns descriptors, which must outlive those that refer to them.
typedef struct {
    Descriptor *all;
    int count, users;
} Pool;

typedef struct {
    Method method;
    Pool *pool;
    Descriptor plan;
} Engine;

static const int64_t operand_ids[] = {'x', 'w', 'y'};

#define PART(name, descriptor)                                                                                         \
    { name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, descriptor }
#define DESCRIBE(kind, ...) describe(kind, (Setting[]){__VA_ARGS__}, COUNT_OF(((Setting[]){__VA_ARGS__})))

// NULL if cuDNN refuses it, as it does when one of its parts is NULL.
static Descriptor describe(cudnnBackendDescriptorType_t kind, const Setting *settings, int count) {
    Descriptor descriptor;
    if (cudnnBackendCreateDescriptor(kind, &descriptor) != CUDNN_STATUS_SUCCESS)
        return NULL;
    bool ok = true;
    for (const Setting *setting = settings; ok && setting != settings + count; setting++)
        ok = (setting->type != CUDNN_TYPE_BACKEND_DESCRIPTOR || *(const Descriptor *)setting->values) &&
             cudnnBackendSetAttribute(descriptor, setting->name, setting->type, setting->count, setting->values) ==
                 CUDNN_STATUS_SUCCESS;
    if (ok && (!count || cudnnBackendFinalize(descriptor) == CUDNN_STATUS_SUCCESS))
        return descriptor;
    cudnnBackendDestroyDescriptor(descriptor);
    return NULL;
}

static Descriptor keep(Pool *pool, Descriptor descriptor) {
    if (descriptor)
        APPEND(pool->all, pool->count, descriptor);
    return descriptor;
}

static void leave_pool(Pool *pool) {
    if (--pool->users)
        return;
    while (pool->count)
        cudnnBackendDestroyDescriptor(pool->all[--pool->count]);
    free(pool->all);
    free(pool);
}

static Descriptor describe_tensor(int operand, Shape shape, Type type) {
    cudnnDataType_t data = type == TYPE_BF16  ? CUDNN_DATA_BFLOAT16
                           : type == TYPE_F16 ? CUDNN_DATA_HALF
                                              : CUDNN_DATA_FLOAT;
    int64_t line = (int64_t)shape.width * shape.channels, alignment = 16;
    int64_t sides[] = {shape.batch, shape.channels, shape.height, shape.width};
    int64_t strides[] = {shape.height * line, 1, line, shape.channels};
    return DESCRIBE(CUDNN_BACKEND_TENSOR_DESCRIPTOR, {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &data},
                    {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, sides},
                    {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides},
                    {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &operand_ids[operand]},
                    {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment});
}

static Descriptor describe_window(const Problem *problem) {
    cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t axes = 2, pads[] = {problem->pad, problem->pad}, strides[] = {problem->stride, problem->stride},
            ones[] = {1, 1};
    return DESCRIBE(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                    {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums},
                    {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
                    {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
                    {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2, pads},
                    {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 2, pads},
                    {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 2, ones},
                    {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 2, strides});
}

#define DESCRIBE_OPERATION(kind, prefix, X, W, Y)                                                                      \
    DESCRIBE(CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR, PART(prefix##X, &x), PART(prefix##W, &weight),   \
             PART(prefix##Y, &y), PART(prefix##CONV_DESC, &window), {prefix##ALPHA, CUDNN_TYPE_FLOAT, 1, &one},        \
             {prefix##BETA, CUDNN_TYPE_FLOAT, 1, &zero})

static Descriptor describe_graph(const Card *card, const Problem *problem, Pool *pool) {
    Shape taps = {problem->y.channels, problem->size, problem->size, problem->x.channels};
    Descriptor x = keep(pool, describe_tensor(0, problem->x, problem->type));
    Descriptor weight = keep(pool, describe_tensor(1, taps, problem->type));
    Descriptor y = keep(pool, describe_tensor(2, problem->y, problem->y_type));
    Descriptor window = keep(pool, describe_window(problem)), operation;
    float one = 1, zero = 0;
    if (problem->kind == OP_CONV)
        operation = DESCRIBE_OPERATION(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y);
    else if (problem->kind == OP_CONV_INPUT_GRADIENT)
        operation = DESCRIBE_OPERATION(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY);
    else
        operation = DESCRIBE_OPERATION(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY);
    keep(pool, operation);
    return keep(pool, DESCRIBE(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, PART(CUDNN_ATTR_OPERATIONGRAPH_OPS, &operation),
                               {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &card->libraries->cudnn}));
}

// Appends the engine configurations that a heuristic suggests.
static int suggest(Pool *pool, Descriptor graph, cudnnBackendHeurMode_t mode, Descriptor *configurations, int most) {
    Descriptor heuristic =
        keep(pool, DESCRIBE(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, PART(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph),
                            {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode}));
    int64_t count = 0;
    if (!heuristic || cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                               0, &count, NULL))
        return 0;
    most = LESSER(most, (int)count);
    for (int i = 0; i < most; i++)
        configurations[i] = keep(pool, describe(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, NULL, 0));
    if (cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
                                 configurations))
        return 0;
    return LESSER(most, (int)count);
}

// Tensor cores would round float32 to TF32. Engines compiled at run time take seconds each.
static bool is_acceptable(Pool *pool, Descriptor configuration, Type type) {
    Descriptor engine = keep(pool, describe(CUDNN_BACKEND_ENGINE_DESCRIPTOR, NULL, 0));
    cudnnBackendNumericalNote_t numerics[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendBehaviorNote_t behaviours[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    int64_t count, numeric_count, behaviour_count;
    if (cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                 &engine) ||
        cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 COUNT_OF(numerics), &numeric_count, numerics) ||
        cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                 COUNT_OF(behaviours), &behaviour_count, behaviours))
        return false;
    for (int i = 0; i < numeric_count; i++)
        if (numerics[i] != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP &&
            (numerics[i] != CUDNN_NUMERICAL_NOTE_TENSOR_CORE || type == TYPE_F32))
            return false;
    for (int i = 0; i < behaviour_count; i++)
        if (behaviours[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
            return false;
    return true;
}

static bool run_engine(const Method *method, const Card *card, const Lane *lane, Operands operands, Error *error) {
    void *pointers[] = {operands.x, operands.weight, operands.y};
    Descriptor pack = DESCRIBE(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                               {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3, operand_ids},
                               {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3, pointers},
                               {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &lane->workspace});
    cudnnStatus_t status = pack ? cudnnSetStream(card->libraries->cudnn, lane->stream) : CUDNN_STATUS_BAD_PARAM;
    if (status == CUDNN_STATUS_SUCCESS)
        status = cudnnBackendExecute(card->libraries->cudnn, ((const Engine *)method)->plan, pack);
    if (pack)
        cudnnBackendDestroyDescriptor(pack);
    return status == CUDNN_STATUS_SUCCESS || FAIL(error, "cuDNN: %s", cudnnGetErrorString(status));
}

static void free_engine(Method *method) {
    Engine *engine = (Engine *)method;
    cudnnBackendDestroyDescriptor(engine->plan);
    leave_pool(engine->pool);
    free(engine);
}

static Method *build_engine(const Card *card, Pool *pool, Descriptor configuration, int rank) {
    Descriptor plan = DESCRIBE(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                               {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &card->libraries->cudnn},
                               PART(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &configuration));
    int64_t count, workspace;
    if (!plan)
        return NULL;
    if (cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                                 &workspace) ||
        (size_t)workspace > card->workspace_bytes) {
        cudnnBackendDestroyDescriptor(plan);
        return NULL;
    }
    Engine *engine = NEW(Engine, 1);
    *engine = (Engine){{rank, false, run_engine, free_engine}, pool, plan};
    pool->users++;
    return &engine->method;
}

int find_cudnn_methods(const Card *card, const Problem *problem, int rank, int most, Method **methods) {
    enum { LISTED = 64 };
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    Pool *pool = NEW(Pool, 1);
    pool->users = 1;
    Descriptor graph = describe_graph(card, problem, pool), configurations[LISTED];
    int found = 0;
    for (int mode = 0; graph && !found && mode < COUNT_OF(modes); mode++) {
        int count = suggest(pool, graph, modes[mode], configurations, LISTED);
        for (int i = 0; i < count && found < most; i++) {
            int own = mode * LISTED + i;
            if ((rank != ANY_RANK && rank != own) || !is_acceptable(pool, configurations[i], problem->type))
                continue;
            methods[found] = build_engine(card, pool, configurations[i], own);
            found += methods[found] != NULL;
        }
    }
    leave_pool(pool);
    return found;
}
