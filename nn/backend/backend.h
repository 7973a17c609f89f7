// What a device must provide to run a flat list of kernel calls. nn/graph/kinds.h says what each call computes.
#pragma once
#include "base/composition.h"
#include "base/error.h"
#include "base/team.h"
#include "nn/graph/kinds.h"
#include "nn/graph/tensor.h"
#include "nn/math/settings.h"

typedef struct {
    void *data; // device memory
    Shape shape;
    int stride; // elements from one row to the next: more than the channels in a slice of a wider tensor
    Type type;
} View;

// Flat f32 buffers with one layout. A program that does not train has only the values.
typedef enum {
    STORE_VALUES,
    STORE_GRADIENTS,   // of the last batch
    STORE_ACCUMULATED, // since the last step
    STORE_VELOCITY,
    STORE_SQUARES, // AdamW's second moment; NULL for SGD
    STORE_AVERAGE,
    STORE_PENALTY, // how hard sparsity pushes each gamma and bias
    STORE_COUNT
} Store;

// A batch that the processes of a team train on together, each with some of its images. Losses and gradients are each
// one's part of the whole batch's, so that they add up to what one process would get.
typedef struct {
    Team *team;      // NULL for a process alone
    int batch;       // all their images
    bool statistics; // BN takes those of all the images, and not of its own
} Sharing;

// What the calls of one program share. The pointers are device memory.
typedef struct {
    float *stores[STORE_COUNT];
    size_t group_ends[TRAINED_GROUPS], value_count; // multiples of PARAMETER_ALIGNMENT
    Totals *totals;
    Heads heads;
    LossSettings loss;
    DistillSettings distill;
    DetectSettings detect;
    Sharing sharing;
    bool long_running; // worth seconds of tuning
} Context;

// Of a tensor together with those of the other processes.
static inline Shape whole_shape(const Context *context, Shape shape) {
    shape.batch = context->sharing.team ? context->sharing.batch : shape.batch;
    return shape;
}

// With shared statistics, every process has the whole gradient of BN's parameters. Only the leader's may be summed.
static inline float pooled_gradient_share(const Context *context) {
    return context->sharing.statistics && context->sharing.team->rank > 0 ? 0.0f : 1.0f;
}

// Each parameter starts at a multiple of this many values; the gaps hold zeros.
enum { PARAMETER_ALIGNMENT = 16 };

typedef struct {
    OpKind kind;
    const char *name; // for profiles and errors
    Attributes attributes;
    int input_count, output_count;
    View inputs[MOST_OPERANDS], outputs[MOST_OPERANDS]; // an output never overlaps an input
    float *parameters[MOST_PARAMETERS];                 // in STORE_VALUES; NULL if absent
    float *gradients[MOST_PARAMETERS];                  // in STORE_GRADIENTS; NULL if not wanted
} Call;

// The hardware's limits, measured: operations a second, a multiply-add being two, and bytes a second to and from
// memory.
typedef struct {
    double f32, bf16, int8; // 0 for a type that it has no instructions for
    double bytes;
} Peaks;

static inline bool call_is_integer(const Call *call) {
    return call->kind == OP_CONV && call->inputs[0].type == TYPE_U8;
}

typedef struct Program Program;
typedef struct Device Device;

// Work takes effect in the order in which it is asked for, but only `download` and `wait` need wait for it.
// Host memory that was passed in may be reused as soon as the function returns.
struct Device {
    char name[128];          // for people, with the instruction set or the card
    Type precision;          // the fastest that it trains well in
    int channel_multiple;    // widths are padded to this
    int inference_batch;     // images at a time, where latency does not matter
    int weight_gradient_lag; // later calls beside which a weight gradient may still be reading its inputs
    int other_tenants;       // processes that draw on the same memory
    bool conv_activates;     // whether OP_CONV takes an activation and a residual
    bool takes_integers;     // whether it runs the convolutions that have a model's `spreads` in int8
    int largest_weight;      // there: 127, or 63 where the sum of two products must fit in 16 bits
    bool (*supports)(const Device *device, Type precision);
    bool (*takes_row_stride)(OpKind kind); // for all its tensors
    size_t (*free_bytes)(Device *device);
    bool (*measure_peaks)(Device *device, Peaks *peaks, Error *error); // NULL if it cannot

    void *(*allocate)(Device *device, size_t size, Error *error); // zeroed, aligned to 256 bytes
    void (*release)(Device *device, void *memory);
    bool (*upload)(Device *device, void *target, const void *source, size_t size, Error *error);
    bool (*download)(Device *device, void *target, const void *source, size_t size, Error *error);
    bool (*wait)(Device *device, Error *error);

    // Samples one composition for each image of `pixels` (u8, 3 channels, dense).
    bool (*compose)(Device *device, const Composition *compositions, View pixels, Error *error);

    // Copies what it needs of its arguments, and leaves tensors' contents undefined.
    Program *(*compile)(Device *device, const Context *context, const Call *calls, int count, Error *error);
    // Must follow each upload to STORE_VALUES, since a program may keep weights in a layout of its own.
    bool (*load_weights)(Program *program, Error *error);
    // Allocates nothing. If `seconds` is not NULL, each call's time is added to it.
    bool (*run)(Program *program, double *seconds, Error *error);
    void (*free_program)(Program *program);

    void (*close)(Device *device);
};

// In nn/backend/cpu/. `instruction_set` is NULL for the best that this processor has. 0 threads means all cores.
Device *cpu_open(int threads, const char *instruction_set, Error *error);
// The cores' worth of time that this container may use, or INT_MAX. More threads would spend it waiting for each other.
int cpu_quota(void);
// The names of those that this processor can run, best first, ended by NULL.
const char *const *cpu_instruction_sets(void);

// An NVIDIA card, through the plug-in built from nn/backend/cuda/: the first, or one for each process of a team, all of
// which then call this. `team` may be NULL.
Device *gpu_open(Team *team, Error *error);
bool gpu_is_present(void);

// In nn/backend/reference/: plain loops in double precision, to test the others against. It supports every type.
Device *reference_open(void);
