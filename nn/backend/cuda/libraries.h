// What the back end asks of NVIDIA's libraries: ways to compute a convolution or its gradients, and sums across cards.
#pragma once
#include "nn/backend/cuda/card.h"

// Named as in the forward direction, whichever of the three is the result.
typedef struct {
    OpKind kind;
    Type type, y_type; // the second differs only for a head's output
    Shape x, y;
    int size, stride, pad;
} Problem;

// Dense, and in the problem's types.
typedef struct {
    void *x, *weight, *y;
} Operands;

typedef struct Method Method;

struct Method {
    int rank;           // in its library's list for the problem
    bool wide_gradient; // a weight gradient is written in float32, whatever the problem's type
    bool (*run)(const Method *method, const Card *card, const Lane *lane, Operands operands, Error *error);
    void (*free)(Method *method);
};

enum { ANY_RANK = -1, MOST_METHODS = 24 };

// Builds up to `most` methods, likeliest first, or only the one of that rank, and returns their number.
// All are deterministic and sum in float32.
typedef int FindMethods(const Card *card, const Problem *problem, int rank, int most, Method **methods);

FindMethods find_cudnn_methods, find_cublas_methods; // the second serves only plain matrix products

Libraries *libraries_open(Error *error);
void libraries_close(Libraries *libraries);
char *libraries_version(void); // the caller frees it

// Every process of the team joins, once, and stays until it ends. To leave, even by ncclCommAbort, is to wait for the
// others on the machine, and they may be waiting for this process's next order or for the news that it has failed.
bool nccl_join(Team *team, Error *error);
bool nccl_sum(cudaStream_t stream, void *values, size_t count, SumType type, Error *error); // in place; on one stream
