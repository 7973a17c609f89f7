// Nothing shows through a fruit, so it is the deepest surface that fills a fair part of the ellipse in its box. What is
// nearer is leaves; flying pixels form no surface; and the box's corners, which are background, are not looked at.
#include "infer/pick.h"

#include "base/memory.h"

#include <math.h>
#include <stdbool.h>

enum { PROBES = 400, RING_PROBES = 64, LEAST_PIXELS = 4, ZONES = 6 };

static const float INNER = 0.85F;         // of the ellipse, since neither a box nor the depth is exact at its rim
static const float LEAST_MEASURED = 0.2F; // of the probes
static const float WIDE_GAP = 0.15F;      // of the probes, in zones that have no depth at all
// These are shares of the probes that have a depth.
static const float LEAST_FRUIT = 0.3F, MOST_BEHIND = 0.12F, MUCH_IN_FRONT = 0.25F;

typedef struct {
    const DepthView *depth;
    const Intrinsics *camera;
    float x, y, half_width, half_height; // the box
    float ray[3];                        // through its middle
    float sine;                          // of the angle between that and the fruit's rim

    bool wide_gap; // the fruit could be in it
    int count;
    float depths[PROBES];
    float bulges[PROBES]; // what a ball's depth there is multiplied by to give that of its middle, less one
} Patch;

typedef struct {
    bool clear; // it can only be the fruit
    float depth, spread;
} Surface;

// A square of a grid over the ellipse.
typedef struct {
    int probes, measured;
} Zone;

// In metres, or 0.
static float depth_at(const DepthView *depth, float x, float y) {
    if (!(x >= 0 && y >= 0 && x < (float)depth->width && y < (float)depth->height))
        return 0;
    uint16_t value = ((const uint16_t *)((const char *)depth->values + (size_t)y * depth->stride))[(int)x];
    return value == UINT16_MAX ? 0 : (float)value * depth->scale;
}

static float ray_length(float x, float y) {
    return sqrtf(x * x + y * y + 1);
}

// A ball's radius over its distance, from the rays that touch it in one plane through the optical axis.
static float sine_between(float low, float high, const float *ray) {
    return sinf((atanf(high) - atanf(low)) / 2) * ray_length((low + high) / 2, 0) / ray_length(ray[0], ray[1]);
}

static void frame_box(Patch *patch, Box box) {
    const Intrinsics *camera = patch->camera;
    patch->half_width = (box.right - box.left) / 2;
    patch->half_height = (box.bottom - box.top) / 2;
    patch->x = box.left + patch->half_width;
    patch->y = box.top + patch->half_height;
    patch->ray[0] = intrinsics_ray_x(camera, patch->x);
    patch->ray[1] = intrinsics_ray_y(camera, patch->y);
    patch->ray[2] = 1;
    float across = sine_between(intrinsics_ray_x(camera, box.left), intrinsics_ray_x(camera, box.right), patch->ray);
    float down = sine_between(intrinsics_ray_y(camera, box.top), intrinsics_ray_y(camera, box.bottom), patch->ray);
    patch->sine = fminf(fminf(across, down), 0.9F);
}

static int zone_line(float place) {
    return LESSER((int)((place / INNER + 1) / 2 * ZONES), ZONES - 1);
}

// Scattered holes hide nothing, but a fruit that is too near or too glossy to measure is one large hole.
static bool has_wide_gap(const Zone *zones) {
    int blank = 0;
    for (int i = 0; i < ZONES * ZONES; i++)
        blank += zones[i].measured ? 0 : zones[i].probes;
    return (float)blank >= WIDE_GAP * PROBES;
}

// The probes lie as a sunflower's seeds do: evenly, and in step with no pattern of holes.
static void probe(Patch *patch) {
    const float golden_angle = 2.3999632F, sine = patch->sine;
    Zone zones[ZONES * ZONES] = {0};
    for (int i = 0; i < PROBES; i++) {
        float out = INNER * sqrtf(((float)i + 0.5F) / PROBES), angle = golden_angle * (float)i;
        float across = out * cosf(angle), down = out * sinf(angle);
        float x = patch->x + patch->half_width * across, y = patch->y + patch->half_height * down;
        float depth = depth_at(patch->depth, x, y);
        Zone *zone = &zones[zone_line(down) * ZONES + zone_line(across)];
        zone->probes++;
        zone->measured += depth > 0;
        if (!(depth > 0))
            continue;
        float range = sqrtf(1 - sine * sine * out * out) - sine * sqrtf(1 - out * out); // with the centre at 1
        float slant = ray_length(intrinsics_ray_x(patch->camera, x), intrinsics_ray_y(patch->camera, y)) /
                      ray_length(patch->ray[0], patch->ray[1]);
        patch->bulges[patch->count] = (1 - sine) / range * slant - 1;
        patch->depths[patch->count++] = depth;
    }
    patch->wide_gap = has_wide_gap(zones);
}

// Shell's method, since qsort allocates.
static void sort(float *values, int count) {
    for (int gap = 121; gap; gap /= 3)
        for (int i = gap; i < count; i++) {
            float value = values[i];
            int place = i;
            for (; place >= gap && values[place - gap] > value; place -= gap)
                values[place] = values[place - gap];
            values[place] = value;
        }
}

static int count_below(const float *sorted, int count, float limit) {
    int below = 0;
    while (below < count && sorted[below] < limit)
        below++;
    return below;
}

// How far one surface's depths may stray: a stereo camera's noise grows with the square of the distance, and no fruit
// is quite a ball.
static float tolerance_at(const Patch *patch, float depth) {
    return depth * (0.008F + 0.004F * fminf(depth, 10) + 0.15F * patch->sine);
}

// The middle of the deepest run of depths that is close and long enough to be the fruit, or 0.
static float find_deepest(const Patch *patch, const float *sorted) {
    int run = (int)ceilf(LEAST_FRUIT * (float)patch->count);
    for (int first = patch->count - run; first >= 0; first--)
        if (sorted[first + run - 1] - sorted[first] <= 2 * tolerance_at(patch, sorted[first]))
            return sorted[first + run / 2];
    return 0;
}

// The share of what surrounds the box that is at this depth too.
static float level_outside(const Patch *patch, float depth) {
    int measured = 0, level = 0;
    for (int i = 0; i < RING_PROBES; i++) {
        float angle = 2 * (float)M_PI * (float)i / RING_PROBES;
        float around = depth_at(patch->depth, patch->x + 1.5F * patch->half_width * cosf(angle),
                                patch->y + 1.5F * patch->half_height * sinf(angle));
        measured += around > 0;
        level += fabsf(around - depth) <= tolerance_at(patch, depth);
    }
    return (float)level / (float)GREATER(measured, 1);
}

// `roundness` is 1 for a ball and 0 for a disc that faces the camera.
static Surface fit_surface(const Patch *patch, float roundness) {
    float sorted[PROBES] = {0};
    int count = patch->count, first = 0, end = 0;
    for (int i = 0; i < count; i++)
        sorted[i] = patch->depths[i] * (1 + roundness * patch->bulges[i]);
    sort(sorted, count);
    float depth = find_deepest(patch, sorted), tolerance = tolerance_at(patch, depth);
    if (!(depth > 0))
        return (Surface){0};
    for (int round = 0; round < 3; round++) {
        first = count_below(sorted, count, depth - tolerance);
        end = count_below(sorted, count, depth + tolerance);
        depth = sorted[(first + end) / 2];
    }
    float behind = (float)(count - count_below(sorted, count, depth + 2 * tolerance)) / (float)count;
    float in_front = (float)count_below(sorted, count, depth - 2 * tolerance) / (float)count;
    // With much behind it, it may be a leaf; with much before it, it may be what lies behind a thin or ragged object.
    // Beside a wide gap it may be either, unless it ends at the box as a fruit does.
    float most_outside = patch->wide_gap ? 0.04F : in_front >= MUCH_IN_FRONT ? 0.5F : 1;
    bool clear = behind <= MOST_BEHIND && level_outside(patch, depth) <= most_outside;
    int quarter = (end - first) / 4;
    return (Surface){clear, depth, sorted[GREATER(end - 1 - quarter, 0)] - sorted[first + quarter]};
}

static Pick refuse(PickStatus status) {
    return (Pick){status, {NAN, NAN, NAN}, NAN};
}

Pick pick_locate(const DepthView *depth, const Intrinsics *camera, Box box) {
    if (!(box.right > box.left && box.bottom > box.top))
        return refuse(PICK_NO_DEPTH);
    Patch patch = {.depth = depth, .camera = camera};
    frame_box(&patch, box);
    probe(&patch);
    float measured = (float)patch.count / PROBES;
    float pixels = (float)M_PI * INNER * INNER * patch.half_width * patch.half_height;
    if (measured < LEAST_MEASURED || measured * pixels < LEAST_PIXELS)
        return refuse(PICK_NO_DEPTH);
    Surface best = {0};
    for (int halves = 0; halves <= 2; halves++) {
        Surface surface = fit_surface(&patch, (float)halves / 2);
        if (surface.clear && (!best.clear || surface.spread < best.spread))
            best = surface;
    }
    if (!best.clear)
        return refuse(PICK_AMBIGUOUS);
    float range = best.depth * ray_length(patch.ray[0], patch.ray[1]);
    return (Pick){PICK_OK,
                  {patch.ray[0] * best.depth, patch.ray[1] * best.depth, best.depth},
                  2 * range * patch.sine / (1 - patch.sine)};
}

const char *pick_status_name(PickStatus status) {
    static const char *const names[] = {[PICK_OK] = "ok", [PICK_NO_DEPTH] = "no_depth", [PICK_AMBIGUOUS] = "ambiguous"};
    return names[status];
}
