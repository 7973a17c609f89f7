// Stands in for cuDNN and cuBLAS, with the reference back end's convolution. The first offers two methods, of which
// the second is faster. The second offers one, faster still, which writes wide gradients. NCCL's sums go through the
// team.
#include "nn/backend/cuda/libraries.h"

#include "base/memory.h"
#include "base/text.h"
#include "nn/backend/reference/reference.h"
#include "tests/cuda/shim.h"

struct Libraries {
    char unused;
};

typedef struct {
    Method method;
    Problem problem;
    float milliseconds;
    Operands operands; // set in the copy that a stream gets
} Plain;

static void convolve(const void *argument) {
    const Plain *plain = argument;
    const Problem *problem = &plain->problem;
    View x = {plain->operands.x, problem->x, problem->x.channels, problem->type};
    View y = {plain->operands.y, problem->y, problem->y.channels, problem->y_type};
    size_t count = (size_t)y.stride * problem->size * problem->size * x.stride;
    float *weights = NEW(float, count);
    Call call = {.kind = problem->kind,
                 .attributes = {.size = problem->size, .stride = problem->stride, .pad = problem->pad},
                 .inputs = {problem->kind == OP_CONV ? x : y, x},
                 .outputs = {problem->kind == OP_CONV ? y : x},
                 .parameters = {weights},
                 .gradients = {weights}};
    bool gradient = problem->kind == OP_CONV_WEIGHT_GRADIENT;
    for (size_t i = 0; !gradient && i < count; i++)
        weights[i] = (float)type_load(problem->type, plain->operands.weight, i);
    reference_call(NULL, &call);
    for (size_t i = 0; gradient && i < count; i++)
        type_store(plain->method.wide_gradient ? TYPE_F32 : problem->type, plain->operands.weight, i, weights[i]);
    free(weights);
}

static bool run_plain(const Method *method, const Card *card, const Lane *lane, Operands operands, Error *error) {
    (void)card;
    if (((uintptr_t)operands.x | (uintptr_t)operands.weight | (uintptr_t)operands.y) % 16)
        return FAIL(error, "an operand is not aligned to 16 bytes, as the libraries were promised");
    Plain plain = *(const Plain *)method;
    plain.operands = operands;
    shim_enqueue(lane->stream, convolve, &plain, sizeof plain, plain.milliseconds);
    return true;
}

static void free_plain(Method *method) {
    free(method);
}

static int offer(const Problem *problem, int count, bool wide, int rank, int most, Method **methods) {
    int found = 0;
    for (int i = 0; i < count && found < most; i++) {
        Plain plain = {{i, wide, run_plain, free_plain}, *problem, wide ? 1 : 5 - 3 * (float)i, {0}};
        if (rank == ANY_RANK || rank == i)
            methods[found++] = duplicate(&plain, 1, sizeof plain);
    }
    return found;
}

int find_cudnn_methods(const Card *card, const Problem *problem, int rank, int most, Method **methods) {
    (void)card;
    shim.searches += most > 1;
    return offer(problem, 2, false, rank, most, methods);
}

int find_cublas_methods(const Card *card, const Problem *problem, int rank, int most, Method **methods) {
    (void)card;
    return offer(problem, problem->size == 1 && problem->stride == 1 && problem->pad == 0, true, rank, most, methods);
}

Libraries *libraries_open(Error *error) {
    (void)error;
    return NEW(Libraries, 1);
}

void libraries_close(Libraries *libraries) {
    free(libraries);
}

char *libraries_version(void) {
    return text_copy("plain");
}

static Team *joined;

typedef struct {
    void *values;
    int count;
    SumType type;
} Sum;

static void add_up(const void *argument) {
    const Sum *sum = argument;
    Type type = sum->type == SUM_FLOATS ? TYPE_F32 : TYPE_F64;
    int *integers = sum->type == SUM_INTEGERS ? sum->values : NULL;
    double *wide = NEW(double, sum->count);
    for (int i = 0; i < sum->count; i++)
        wide[i] = integers ? integers[i] : type_load(type, sum->values, i);
    joined->sum(joined, wide, sum->count);
    for (int i = 0; i < sum->count; i++)
        if (integers)
            integers[i] = (int)wide[i];
        else
            type_store(type, sum->values, i, wide[i]);
    free(wide);
}

bool nccl_join(Team *team, Error *error) {
    (void)error;
    joined = team;
    return true;
}

bool nccl_sum(cudaStream_t stream, void *values, size_t count, SumType type, Error *error) {
    (void)error;
    shim_enqueue(stream, add_up, &(Sum){values, (int)count, type}, sizeof(Sum), 1);
    return true;
}
