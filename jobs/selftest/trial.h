// One run of an op case: a Call whose operands lie in host buffers between guard bytes, and the results to compare.
#pragma once
#include "base/random.h"
#include "jobs/selftest/kernels.h"

// Each kind reads the options that concern it.
enum {
    EVERY_ACTIVATION = 1 << 0,
    WITH_BIAS = 1 << 1,
    WITH_RESIDUAL = 1 << 2,
    LARGE_MEAN = 1 << 3,
    NOT_FINITE = 1 << 4,
    NO_FIRST_GRADIENT = 1 << 5, // of the parameters
    NO_SECOND_GRADIENT = 1 << 6,
    WITH_WINNER = 1 << 7,
    WITH_TIES = 1 << 8,
    CROWDED = 1 << 9,
    PADDED = 1 << 10,
    LOSS_SCALED = 1 << 11,
    SATURATED = 1 << 12, // inputs far enough from zero to overflow a careless exponential
    WITH_ADAMW = 1 << 13,
    ACCUMULATING = 1 << 14,
    NOT_APPLIED = 1 << 15,
    CLIPPED = 1 << 16,
    SPARSE = 1 << 17,
    WARPED = 1 << 18,
    IN_PERSPECTIVE = 1 << 19,
    RECOLOURED = 1 << 20,
    MIXED = 1 << 21,
    WITH_FACTOR = 1 << 22,
    NO_INPUT_GRADIENT = 1 << 23,
    IN_BYTES = 1 << 24, // the output is u8, as are the inputs of a kind that moves values
    BYTE_RESIDUAL = 1 << 25,
    DARKNET_BOXES = 1 << 26,
};

// As a case's channels: run it at each of a list of awkward widths.
enum { EVERY_WIDTH = 0 };

typedef struct {
    const char *name;
    Shape shape; // of the forward input. For the loss and detection: the network's input, and the classes as channels.
    Attributes attributes;
    unsigned options;
    int count; // of filters, summed inputs, targets or tiles; or the largest offset
    DetectSettings detect;
} Case;

typedef struct {
    unsigned char *bytes; // guard bytes at both ends included
    size_t size, address; // on the device, from the start of the trial's memory
} Buffer;

// A value may be off by tolerance * (its size + the larger of `scale` and the root mean square of all).
typedef struct {
    const char *name;
    View view;
    double tolerance, scale;
} Check;

// NOT_A_NUMBER in every byte is a NaN of every type. It surrounds inputs, so that a stray read spoils the result.
// Outputs are surrounded by something else, since a stray write may well be of that same NaN.
enum { GUARD_SIZE = 256, NOT_A_NUMBER = 0xFF, UNTOUCHED = 0x5A };

enum { MOST_BUFFERS = 24, MOST_CHECKS = 16 };

typedef struct {
    Type precision;
    int multiple, largest_weight;
    unsigned slices; // a bit for each tensor, in the order of their making: it is a slice of a wider one
    int tensor_count;
    Random random; // for values only: two trials of one case have the same layout and settings, whatever the seed
    Context context;
    Call call;
    Buffer buffers[MOST_BUFFERS];
    Check checks[MOST_CHECKS];
    int buffer_count, check_count;
} Trial;

// Inputs are uniform within +-`spread`. Outputs start as NaN, and come with a check, which the caller may adjust.
View trial_input(Trial *trial, Shape shape, Type type, double spread);
Check *trial_output(Trial *trial, Shape shape, Type type);

// The next tensor is not a slice.
void trial_keep_dense(Trial *trial);

// Zeroed operands that hold structs. An output needs checks of its own.
void *trial_input_bytes(Trial *trial, size_t size);
void *trial_output_bytes(Trial *trial, size_t size);

// Zeroed, as are the values of the parameters. Those with a size of 0 are absent.
void *trial_memory(Trial *trial, size_t size);
void trial_parameters(Trial *trial, const size_t sizes[MOST_PARAMETERS]);

// Asks for a parameter's gradient, which starts as NaN.
Check *trial_gradient(Trial *trial, int parameter, size_t count);

// Whatever no check covers must end with exactly the reference's bytes.
Check *trial_check(Trial *trial, const char *name, View view);

// Uniform values, which `type` holds exactly.
void trial_fill(Trial *trial, float *values, size_t count, Type type, double low, double high);

Type trial_type(const Trial *trial, const Case *entry); // the precision, or u8 for IN_BYTES
Shape trial_widen(const Trial *trial, Shape shape);     // to the multiple
View view_of_array(void *values, size_t count, Type type);
double tolerance_of(Type type);
void trial_free(Trial *trial);

// Runs one program on the device with `rehearsal`'s values, then with `trial`'s, so that state left over from an
// earlier run shows. Then runs the reference in the trial's own buffers, and compares.
bool trial_run(Device *device, const Trial *rehearsal, Trial *trial, Error *error);
