// A depth buffer finds the nearest rod at 2 x 2 samples a pixel. Both the colours and the labels are read from it,
// so they cannot disagree.
#include "data/synth/render.h"

#include "base/memory.h"
#include "data/synth/shading.h"

enum { SAMPLES = 2, SKY = -1, GROUND = -2 };

typedef struct {
    float depth;
    int rod;     // or SKY, or GROUND
    int subject; // the last that covered this sample, seen or hidden
} Hit;

typedef struct {
    const Orchard *orchard;
    Camera camera; // its pixels are the samples
    int width, height;
    Hit *hits;
    int *covered; // for each subject, its samples, seen or hidden
} Frame;

// Without roll, it is the same along a row.
static float ground_depth(const Frame *frame, int y) {
    float descent = -camera_ray(&frame->camera, 0, y + 0.5F).y;
    return descent > 1e-4F ? frame->camera.position.y / descent : INFINITY;
}

static void clear_frame(Frame *frame) {
    for (int y = 0; y < frame->height; y++) {
        float depth = ground_depth(frame, y);
        for (int x = 0; x < frame->width; x++)
            frame->hits[(size_t)y * frame->width + x] = (Hit){depth, isfinite(depth) ? GROUND : SKY, NO_SUBJECT};
    }
}

static int clamp_sample(float place, int count) {
    return place < 0 ? 0 : place > count ? count : (int)(place + 0.5F);
}

static void draw_rod(Frame *frame, int index) {
    const Rod *rod = &frame->orchard->rods[index];
    Vector from = camera_project(&frame->camera, rod->from), to = camera_project(&frame->camera, rod->to);
    if (from.z < 0.3F || to.z < 0.3F)
        return;
    float focal_length = frame->camera.focal_length;
    float from_radius = rod->from_radius * focal_length / from.z, to_radius = rod->to_radius * focal_length / to.z;
    int left = clamp_sample(LESSER(from.x - from_radius, to.x - to_radius), frame->width);
    int right = clamp_sample(GREATER(from.x + from_radius, to.x + to_radius), frame->width);
    int top = clamp_sample(LESSER(from.y - from_radius, to.y - to_radius), frame->height);
    int bottom = clamp_sample(GREATER(from.y + from_radius, to.y + to_radius), frame->height);
    Vector axis = vector_step(to, from, -1);
    float inverse_length = 1 / (axis.x * axis.x + axis.y * axis.y + 1e-6F);
    for (int y = top; y < bottom; y++)
        for (int x = left; x < right; x++) {
            float across = x + 0.5F - from.x, down = y + 0.5F - from.y;
            float share = clamp_unit((across * axis.x + down * axis.y) * inverse_length);
            float radius = from_radius + (to_radius - from_radius) * share;
            across -= share * axis.x;
            down -= share * axis.y;
            float bulge_squared = radius * radius - across * across - down * down;
            if (bulge_squared < 0)
                continue;
            float depth = (from.z + share * axis.z) * (1 - sqrtf(bulge_squared) / focal_length);
            Hit *hit = &frame->hits[(size_t)y * frame->width + x];
            if (rod->subject != NO_SUBJECT && hit->subject != rod->subject && depth < ground_depth(frame, y)) {
                hit->subject = rod->subject;
                frame->covered[rod->subject]++;
            }
            if (depth < hit->depth) {
                hit->depth = depth;
                hit->rod = index;
            }
        }
}

static void find_sightings(const Frame *frame, Sighting *sightings) {
    const float step = 1.F / SAMPLES;
    for (int i = 0; i < frame->orchard->subject_count; i++)
        sightings[i] = (Sighting){.box = {INFINITY, INFINITY, 0, 0}};
    for (int y = 0; y < frame->height; y++)
        for (int x = 0; x < frame->width; x++) {
            int rod = frame->hits[(size_t)y * frame->width + x].rod;
            int subject = rod < 0 ? NO_SUBJECT : frame->orchard->rods[rod].subject;
            if (subject == NO_SUBJECT)
                continue;
            Box *box = &sightings[subject].box;
            *box = (Box){LESSER(box->left, x * step), LESSER(box->top, y * step), GREATER(box->right, (x + 1) * step),
                         (y + 1) * step};
            sightings[subject].area += step * step;
        }
    for (int i = 0; i < frame->orchard->subject_count; i++)
        sightings[i].share = sightings[i].area / (step * step * GREATER(1, frame->covered[i]));
}

static Colour shade_sample(const Frame *frame, const Lighting *lighting, const Hit *hit, int x, int y) {
    Vector ray = camera_ray(&frame->camera, x + 0.5F, y + 0.5F);
    if (hit->rod == SKY)
        return shade_sky(lighting, vector_unit(ray));
    Vector point = vector_step(frame->camera.position, ray, hit->depth);
    if (hit->rod == GROUND)
        return shade_ground(lighting, vector_unit(ray), point);
    return shade_rod(lighting, vector_unit(ray), point, &frame->orchard->rods[hit->rod]);
}

// Samples that meet the same thing one after another are shaded once.
static Colour shade_pixel(const Frame *frame, const Lighting *lighting, int column, int row) {
    Colour sum = {0}, colour = {0};
    const Hit *last = NULL;
    for (int y = row * SAMPLES; y < (row + 1) * SAMPLES; y++)
        for (int x = column * SAMPLES; x < (column + 1) * SAMPLES; x++) {
            const Hit *hit = &frame->hits[(size_t)y * frame->width + x];
            if (!last || hit->rod != last->rod)
                colour = shade_sample(frame, lighting, hit, x, y);
            last = hit;
            sum = vector_add(sum, colour);
        }
    return vector_scale(sum, frame->orchard->exposure / (SAMPLES * SAMPLES));
}

// Highlights roll off, as on film.
static uint8_t develop(float light) {
    return (uint8_t)(255 * sqrtf(clamp_unit(1.3F * light / (1 + 0.35F * light))) + 0.5F);
}

static void shade_image(const Frame *frame, Image *image) {
    Lighting lighting = lighting_create(frame->orchard);
    uint8_t *byte = image->pixels;
    for (int y = 0; y < image->height; y++)
        for (int x = 0; x < image->width; x++) {
            Colour colour = shade_pixel(frame, &lighting, x, y);
            *byte++ = develop(colour.x);
            *byte++ = develop(colour.y);
            *byte++ = develop(colour.z);
        }
    lighting_free(&lighting);
}

bool render_orchard(const Orchard *orchard, Image *image, Sighting *sightings, Error *error) {
    Frame frame = {.orchard = orchard, .width = image->width * SAMPLES, .height = image->height * SAMPLES};
    frame.camera = camera_of(orchard->pose, frame.width, frame.height);
    frame.hits = calloc((size_t)frame.width * frame.height, sizeof *frame.hits);
    if (!frame.hits)
        return FAIL(error, "not enough memory to render %d x %d pixels; lower --size", image->width, image->height);
    frame.covered = NEW(int, orchard->subject_count);
    clear_frame(&frame);
    for (int i = 0; i < orchard->rod_count; i++)
        draw_rod(&frame, i);
    find_sightings(&frame, sightings);
    shade_image(&frame, image);
    free(frame.covered);
    free(frame.hits);
    return true;
}
