// A 1x1 convolution is a matrix product. To cuBLAS, which counts by columns, x is inputs x rows, y is filters x rows
// and the weight is inputs x filters.
#include "base/memory.h"
#include "nn/backend/cuda/handles.h"

enum { X, WEIGHT, Y, OPERANDS };

// result = left * right, with these transposed.
typedef struct {
    int left, right, result;
    cublasOperation_t left_form, right_form;
} Roles;

typedef struct {
    Method method;
    Roles roles;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulAlgo_t algorithm;
} Product;

static Roles roles_of(OpKind kind) {
    if (kind == OP_CONV)
        return (Roles){WEIGHT, X, Y, CUBLAS_OP_T, CUBLAS_OP_N};
    if (kind == OP_CONV_INPUT_GRADIENT)
        return (Roles){WEIGHT, Y, X, CUBLAS_OP_N, CUBLAS_OP_N};
    return (Roles){X, Y, WEIGHT, CUBLAS_OP_N, CUBLAS_OP_T};
}

static bool run_product(const Method *method, const Card *card, const Lane *lane, Operands operands, Error *error) {
    const Product *own = (const Product *)method;
    void *pointers[OPERANDS] = {operands.x, operands.weight, operands.y};
    Roles roles = own->roles;
    float one = 1, zero = 0;
    cublasStatus_t status =
        cublasLtMatmul(card->libraries->cublas, own->product, &one, pointers[roles.left], own->layouts[roles.left],
                       pointers[roles.right], own->layouts[roles.right], &zero, pointers[roles.result],
                       own->layouts[roles.result], pointers[roles.result], own->layouts[roles.result], &own->algorithm,
                       lane->workspace, card->workspace_bytes, lane->stream);
    return status == CUBLAS_STATUS_SUCCESS || FAIL(error, "cuBLAS: %s", cublasLtGetStatusString(status));
}

static void free_product(Method *method) {
    Product *own = (Product *)method;
    for (int i = 0; i < OPERANDS && own->layouts[i]; i++)
        cublasLtMatrixLayoutDestroy(own->layouts[i]);
    if (own->product)
        cublasLtMatmulDescDestroy(own->product);
    free(own);
}

static bool describe_matrix(cublasLtMatrixLayout_t *layout, Type type, int height, size_t width) {
    cudaDataType data = type == TYPE_BF16 ? CUDA_R_16BF : type == TYPE_F16 ? CUDA_R_16F : CUDA_R_32F;
    return cublasLtMatrixLayoutCreate(layout, data, height, width, height) == CUBLAS_STATUS_SUCCESS;
}

static Product *describe_product(const Problem *problem) {
    Product *own = NEW(Product, 1);
    bool wide = problem->kind == OP_CONV_WEIGHT_GRADIENT;
    *own = (Product){.method = {0, wide, run_product, free_product}, .roles = roles_of(problem->kind)};
    size_t rows = shape_rows(problem->x), size = sizeof(cublasOperation_t);
    if (describe_matrix(&own->layouts[X], problem->type, problem->x.channels, rows) &&
        describe_matrix(&own->layouts[WEIGHT], wide ? TYPE_F32 : problem->type, problem->x.channels,
                        problem->y.channels) &&
        describe_matrix(&own->layouts[Y], problem->y_type, problem->y.channels, rows) &&
        !cublasLtMatmulDescCreate(&own->product, CUBLAS_COMPUTE_32F, CUDA_R_32F) &&
        !cublasLtMatmulDescSetAttribute(own->product, CUBLASLT_MATMUL_DESC_TRANSA, &own->roles.left_form, size) &&
        !cublasLtMatmulDescSetAttribute(own->product, CUBLASLT_MATMUL_DESC_TRANSB, &own->roles.right_form, size))
        return own;
    free_product(&own->method);
    return NULL;
}

static int suggest(const Card *card, const Problem *problem, cublasLtMatmulHeuristicResult_t *results, int most) {
    cublasLtMatmulPreference_t preference;
    if (cublasLtMatmulPreferenceCreate(&preference))
        return 0;
    uint64_t workspace = card->workspace_bytes;
    uint32_t alignment = 16, reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace,
                                         sizeof workspace);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reduction,
                                         sizeof reduction);
    for (int name = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES; name <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES;
         name++)
        cublasLtMatmulPreferenceSetAttribute(preference, name, &alignment, sizeof alignment);
    Product *own = describe_product(problem);
    int count = 0;
    if (own) {
        cublasLtMatrixLayout_t *layouts = own->layouts, result = layouts[own->roles.result];
        if (cublasLtMatmulAlgoGetHeuristic(card->libraries->cublas, own->product, layouts[own->roles.left],
                                           layouts[own->roles.right], result, result, preference, most, results,
                                           &count))
            count = 0;
        free_product(&own->method);
    }
    cublasLtMatmulPreferenceDestroy(preference);
    return count;
}

int find_cublas_methods(const Card *card, const Problem *problem, int rank, int most, Method **methods) {
    if (problem->size != 1 || problem->stride != 1 || problem->pad != 0)
        return 0;
    cublasLtMatmulHeuristicResult_t results[8];
    int count = suggest(card, problem, results, COUNT_OF(results)), found = 0;
    for (int i = 0; i < count && found < most; i++) {
        Product *own = rank == ANY_RANK || rank == i ? describe_product(problem) : NULL;
        if (!own)
            continue;
        own->method.rank = i;
        own->algorithm = results[i].algo;
        methods[found++] = &own->method;
    }
    return found;
}
