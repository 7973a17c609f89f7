// What the files of the CPU back end share.
#pragma once
#include "base/memory.h"
#include "nn/backend/backend.h"

enum { CACHE_LINE = 64 };

typedef struct Kernels Kernels;
typedef struct Method Method;

// What a call may use beside its operands. Work is cut into `threads` parts however many threads turn up, and sums
// are taken in the order of the parts, so results depend on nothing else.
typedef struct {
    const Kernels *kernels;
    const Context *context;
    int threads;
    bool byte_dot; // VNNI may be used
    char *scratch; // shared by all calls, so it keeps nothing from one to the next; aligned to CACHE_LINE
} Workspace;

typedef struct {
    void (*run)(const Call *call, const Workspace *work);
    size_t (*scratch_size)(const Call *call, const Workspace *work); // NULL for none
} Kernel;

// Everything in kernels/, for one instruction set.
struct Kernels {
    int lanes;
    const Kernel *of_kind[OP_KIND_COUNT]; // NULL for convolutions, which have a Method
    const Method *direct, *winograd, *blas;
    void (*compose)(const Composition *compositions, View pixels);
    void (*convert)(View target, View source); // between any types and strides, on the calling thread
    Peaks (*measure_peaks)(float *values, size_t count, bool byte_dot, int threads);
};

extern const Kernels kernels_avx512bf16, kernels_avx512, kernels_avx2, kernels_baseline;
extern const Kernel cpu_loss, cpu_distill, cpu_sum_gradients, cpu_detect;

typedef struct Cpu Cpu;

typedef struct {
    const Method *method;
    bool (*suits)(const Cpu *cpu, const Call *call, const Workspace *work); // NULL if it is offered every call
} MethodChoice;

enum { MOST_METHOD_CHOICES = 5 };

struct Cpu {
    Device device;
    const Kernels *kernels;
    MethodChoice choices[MOST_METHOD_CHOICES]; // a convolution goes to the first that suits it and takes it
    int choice_count;
    bool has_tiles; // AMX, which only oneDNN uses
    bool byte_dot;
    int threads;
};

Program *cpu_compile(Device *device, const Context *context, const Call *calls, int count, Error *error);
bool cpu_load_weights(Program *program, Error *error);
bool cpu_run(Program *program, double *seconds, Error *error);
void cpu_free_program(Program *program);

void *cpu_allocate(Device *device, size_t size, Error *error);
void cpu_release(Device *device, void *memory);
size_t cpu_free_bytes(Device *device);
bool cpu_measure_peaks(Device *device, Peaks *peaks, Error *error);
int cpu_core_count(void);
bool cpu_has_byte_dot(const Kernels *kernels); // VNNI, at that instruction set's width

typedef struct {
    size_t first, end;
} Range;

static inline Range range_part(size_t count, size_t part, size_t parts) {
    return (Range){count * part / parts, count * (part + 1) / parts};
}

static inline size_t whole_lines(size_t bytes) {
    return ROUND_UP(bytes, CACHE_LINE);
}

static inline char *view_row(const View *view, size_t row) {
    return (char *)view->data + row * view->stride * type_size(view->type);
}

static inline size_t view_row_at(const View *view, size_t image, int y, int x) {
    return (image * view->shape.height + y) * view->shape.width + x;
}

static inline bool view_is_slice(const View *view) {
    return view->stride != view->shape.channels;
}

// Some rows, as a view of their own.
static inline View view_rows(const View *view, Range rows) {
    Shape shape = {1, 1, (int)(rows.end - rows.first), view->shape.channels};
    return (View){view_row(view, rows.first), shape, view->stride, view->type};
}

static inline View view_dense(void *data, Shape shape, Type type) {
    return (View){data, shape, shape.channels, type};
}
