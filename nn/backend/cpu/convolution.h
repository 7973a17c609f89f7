// The ways to compute a convolution and its two gradients, and the geometry that they share.
#pragma once
#include "nn/backend/cpu/cpu.h"

// The start of a Method's own plan for one call.
typedef struct {
    const Call *call;
    size_t scratch_size;
    size_t packed_size; // of the weights in the method's layout; 0 for a weight gradient
} Plan;

// `packed` is aligned to CACHE_LINE. `pack` and `run` are false only if a library fails.
struct Method {
    const char *name;
    Plan *(*plan)(const Call *call, const Workspace *work); // NULL if it does not take the call
    bool (*pack)(const Plan *plan, const Workspace *work, void *packed);
    bool (*run)(const Plan *plan, const Workspace *work, const void *packed);
    void (*free)(Plan *plan);
};

void free_flat_plan(Plan *plan); // for plans that own nothing else

// Fills the CPU's choices, with `forced` first unless it is NULL. Returns the method to name the device after.
const Method *convolution_choose_methods(Cpu *cpu, const Method *forced);

// Chooses a method, and returns its plan. `call` must outlive it.
Plan *convolution_plan(const Cpu *cpu, const Call *call, const Workspace *work, const Method **method);

const Method *dnnl_method(void); // NULL in a build without oneDNN

// Along one axis, the taps that reach one phase of the target.
typedef struct {
    int count;
    int offset;       // of the first, in the window
    int weight, step; // the first one's place in the filter, and from there to the next
} TapRun;

// A convolution and its input gradient are both a window sliding over `source`. Grid point (y, x) reads the window
// at (y, x) * source_step - pad, and writes the target's pixels (y, x) * phases + (0 .. phases - 1) that exist. Only
// the gradient of a strided convolution has several phases, each with some of the taps.
typedef struct {
    View source, target; // for a weight gradient: x and dy
    Attributes attributes;
    bool backward;
    int height, width; // of the grid
    int source_step, phases, window, pad;
    size_t points;
} Sweep;

Sweep sweep_of(const Call *call);
TapRun sweep_taps(const Sweep *sweep, int phase);

// Where the weight of tap (y, x) between the first source channel and the first target channel is, in a weight
// parameter. The next filter is `sweep_filter_size` values on.
size_t sweep_weight(const Sweep *sweep, TapRun rows, TapRun columns, int y, int x);
size_t sweep_filter_size(const Sweep *sweep);

typedef struct {
    size_t image;
    int y, x;
} Point;

static inline Point sweep_point(const Sweep *sweep, size_t index) {
    size_t line = index / sweep->width;
    return (Point){line / sweep->height, (int)(line % sweep->height), (int)(index % sweep->width)};
}

static inline void sweep_next_line(const Sweep *sweep, Point *point) {
    bool last = point->y + 1 == sweep->height;
    *point = (Point){point->image + last, last ? 0 : point->y + 1, 0};
}

static inline void sweep_advance(const Sweep *sweep, Point *point) {
    if (++point->x == sweep->width)
        sweep_next_line(sweep, point);
}

// The target's row for one phase of a grid point, or NULL if that is past the edge.
static inline char *sweep_target(const Sweep *sweep, Point point, int phase_y, int phase_x) {
    int y = point.y * sweep->phases + phase_y, x = point.x * sweep->phases + phase_x;
    bool inside = y < sweep->target.shape.height && x < sweep->target.shape.width;
    return inside ? view_row(&sweep->target, view_row_at(&sweep->target, point.image, y, x)) : NULL;
}
