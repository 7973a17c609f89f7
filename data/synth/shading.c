#include "data/synth/shading.h"

#include "base/memory.h"

// The shadow map covers 24 m by 32 m of ground, from 2 m behind the camera.
enum { CELLS_A_METRE = 25, SHADOW_COLUMNS = 24 * CELLS_A_METRE, SHADOW_ROWS = 32 * CELLS_A_METRE };

static const Colour SUNLIGHT = {1.25F, 1.12F, 0.9F}, SKYLIGHT = {0.42F, 0.47F, 0.55F}, HAZE = {0.72F, 0.8F, 0.88F};

// The column and row of the sunbeam through a point, and the point's height as z.
static Vector shadow_place(Vector sun, Vector point) {
    Vector ground = vector_step(point, sun, -point.y / sun.y);
    return (Vector){ground.x * CELLS_A_METRE + SHADOW_COLUMNS / 2.F, (ground.z + 2) * CELLS_A_METRE, point.y};
}

// As an ellipse that is long in z, for the sun is never far from the rows' direction.
static void cast_ball(Lighting *lighting, Vector centre, float radius) {
    Vector sun = lighting->orchard->sun, place = shadow_place(sun, centre);
    float across = radius * CELLS_A_METRE, along = across / sun.y;
    int left = GREATER(0, (int)(place.x - across + 1)), right = LESSER(SHADOW_COLUMNS - 1, (int)(place.x + across));
    int near = GREATER(0, (int)(place.y - along + 1)), far = LESSER(SHADOW_ROWS - 1, (int)(place.y + along));
    for (int row = near; row <= far; row++)
        for (int column = left; column <= right; column++) {
            float x = (column - place.x) / across, y = (row - place.y) / along;
            float *top = &lighting->shadow_tops[row * SHADOW_COLUMNS + column];
            if (x * x + y * y <= 1)
                *top = GREATER(*top, place.z);
        }
}

Lighting lighting_create(const Orchard *orchard) {
    Lighting lighting = {orchard, NEW(float, (size_t)SHADOW_COLUMNS *SHADOW_ROWS)};
    for (const Rod *rod = orchard->rods; rod < orchard->rods + orchard->rod_count; rod++) {
        Vector axis = vector_step(rod->to, rod->from, -1);
        int balls = rod->surface == SURFACE_LEAF ? 1 : 1 + (int)(sqrtf(vector_dot(axis, axis)) * CELLS_A_METRE);
        for (int i = 0; i < balls; i++) {
            float share = (float)i / balls;
            cast_ball(&lighting, vector_step(rod->from, axis, share),
                      rod->from_radius + (rod->to_radius - rod->from_radius) * share);
        }
    }
    return lighting;
}

void lighting_free(Lighting *lighting) {
    free(lighting->shadow_tops);
}

static float bilinear(const float corners[4], float x, float y) {
    return (corners[0] * (1 - x) + corners[1] * x) * (1 - y) + (corners[2] * (1 - x) + corners[3] * x) * y;
}

// From 0 in shadow to 1 in the sun. Whatever is less than `clearance` above the point counts as its own body.
static float sunshine(const Lighting *lighting, Vector point, float clearance) {
    Vector place = shadow_place(lighting->orchard->sun, point);
    if (!(place.x >= 0 && place.x < SHADOW_COLUMNS - 1 && place.y >= 0 && place.y < SHADOW_ROWS - 1))
        return 1;
    int column = (int)place.x, row = (int)place.y;
    float lit[4];
    for (int i = 0; i < 4; i++)
        lit[i] = lighting->shadow_tops[(row + i / 2) * SHADOW_COLUMNS + column + i % 2] < place.z + clearance;
    return bilinear(lit, place.x - column, place.y - row);
}

// Smooth noise from 0 to 1, with features one unit across.
static float noise(const Lighting *lighting, float x, float y) {
    int column = (int)x - (x < 0), row = (int)y - (y < 0);
    float corners[4];
    for (int i = 0; i < 4; i++) {
        uint32_t bits = (column + i % 2) * 0x9E3779B1U + (row + i / 2) * 0x85EBCA77U + lighting->orchard->pattern;
        bits = (bits ^ bits >> 15) * 0x2C1B3C6DU;
        corners[i] = (float)((bits ^ bits >> 13) * 0x297A2D39U >> 8) * 0x1p-24F;
    }
    x -= column;
    y -= row;
    return bilinear(corners, x * x * (3 - 2 * x), y * y * (3 - 2 * y));
}

static float rough_noise(const Lighting *lighting, float x, float y) {
    return 0.55F * noise(lighting, x, y) + 0.3F * noise(lighting, 2.7F * x + y, 2.7F * y - x) +
           0.15F * noise(lighting, 7.3F * x - 2 * y, 7.3F * y + 2 * x);
}

// Rises from 0 to 1 as `value` passes `edge`, over the given width.
static float ramp(float value, float edge, float width) {
    return clamp_unit((value - edge) / width + 0.5F);
}

// Haze, and the glare that washes out whatever is seen against the sun.
static Colour through_air(const Lighting *lighting, Vector ray, Colour colour, float distance) {
    float towards_sun = GREATER(0, vector_dot(ray, lighting->orchard->sun)), glare = towards_sun * towards_sun;
    glare *= glare;
    glare *= glare;
    colour = vector_mix(colour, HAZE, distance / (distance + (lighting->orchard->back_light ? 260 : 420)));
    return vector_step(colour, SUNLIGHT, 0.035F * glare + 0.16F * glare * glare * glare * glare);
}

static Colour illuminate(const Lighting *lighting, Vector ray, Vector point, Colour albedo, float sun, float sky) {
    Colour light = vector_step(vector_scale(SKYLIGHT, sky), SUNLIGHT, sun);
    return through_air(lighting, ray, vector_multiply(albedo, light), LESSER(sqrtf(vector_dot(point, point)), 60));
}

static Colour shade_heavens(const Lighting *lighting, Vector ray) {
    const Orchard *orchard = lighting->orchard;
    Colour zenith = colour_of(orchard->back_light ? 0x98BCE8 : 0x4888DC);
    Colour colour = vector_mix(HAZE, zenith, clamp_unit(ray.y * 1.3F / (ray.y + 0.22F)));
    float reach = 1.6F / (ray.y + 0.18F), cloud = rough_noise(lighting, ray.x * reach, ray.z * reach);
    colour = vector_mix(colour, (Colour){0.98F, 0.98F, 1}, 0.9F * ramp(cloud, 1.05F - orchard->cloudiness, 0.3F));
    float from_sun = 1 - vector_dot(ray, orchard->sun);
    return through_air(lighting, ray, vector_step(colour, SUNLIGHT, 0.008F / (from_sun + 0.002F)), 0);
}

// Woods and hills stand on the horizon.
Colour shade_sky(const Lighting *lighting, Vector ray) {
    if (ray.y < 0.02F + 0.05F * rough_noise(lighting, ray.x * 16, 0.5F)) {
        Colour wood = colour_of(SEASON_LOOKS[lighting->orchard->season].hedge);
        float light = 0.25F + 8 * ray.y + 0.8F * rough_noise(lighting, ray.x * 70, ray.y * 90);
        return through_air(lighting, ray, vector_scale(wood, light), 45);
    }
    if (ray.y < 0.03F + 0.1F * rough_noise(lighting, ray.x * 2.5F, 9.5F))
        return through_air(lighting, ray, colour_of(0x587898), 330);
    return shade_heavens(lighting, ray);
}

static Colour blend(const unsigned pair[2], float share) {
    return vector_mix(colour_of(pair[0]), colour_of(pair[1]), share);
}

// Grass, with bare strips under the trees and worn wheel tracks between them.
Colour shade_ground(const Lighting *lighting, Vector ray, Vector point) {
    const Orchard *orchard = lighting->orchard;
    const SeasonLook *look = &SEASON_LOOKS[orchard->season];
    float patches = rough_noise(lighting, point.x * 1.3F, point.z * 1.3F);
    float grain = rough_noise(lighting, point.x * 24, point.z * 14),
          specks = noise(lighting, point.x * 26, point.z * 19);
    float from_middle = fabsf(remainderf(point.x, orchard->row_spacing)) + 0.4F * (patches + grain / 2 - 0.75F);
    float bare = ramp(from_middle, orchard->row_spacing / 2 - 0.45F, 0.12F);
    bare += 0.6F * patches * ramp(0.16F, fabsf(from_middle - 0.6F), 0.2F);
    bare *= fabsf(point.x) < 2 * orchard->row_spacing && point.z < 19;
    Colour albedo = vector_mix(blend(look->grass, patches), blend(look->soil, patches), clamp_unit(bare));
    albedo = vector_scale(albedo, 0.5F + grain);
    float cover = orchard->season == SEASON_WINTER ? 0.8F * patches + 0.2F * grain : 0.8F * specks + 0.2F * patches;
    albedo = vector_mix(albedo, vector_scale(colour_of(look->litter), 0.8F + 0.3F * grain),
                        ramp(0.05F + 0.85F * orchard->litter_share, cover, 0.07F));
    return illuminate(lighting, ray, point, albedo, (0.35F + 0.7F * orchard->sun.y) * sunshine(lighting, point, 0.1F),
                      0.85F);
}

static Vector rod_normal(const Rod *rod, Vector point) {
    Vector axis = vector_step(rod->to, rod->from, -1), from_end = vector_step(point, rod->from, -1);
    float share = clamp_unit(vector_dot(from_end, axis) / (vector_dot(axis, axis) + 1e-9F));
    return vector_unit(vector_step(from_end, axis, -share));
}

Colour shade_rod(const Lighting *lighting, Vector ray, Vector point, const Rod *rod) {
    Vector sun = lighting->orchard->sun;
    if (rod->surface == SURFACE_LEAF) // thin enough to glow from either side, and to pass light to those behind it
        return illuminate(lighting, ray, point, rod->colour, 0.1F + 0.75F * sunshine(lighting, rod->from, 0.3F), 0.95F);
    Vector normal = rod_normal(rod, point);
    Colour albedo = rod->colour;
    if (rod->surface == SURFACE_BARK)
        albedo = vector_scale(albedo, 0.25F + 1.5F * rough_noise(lighting, (point.x + point.z / 2) * 38, point.y * 7));
    float direct = GREATER(0, vector_dot(normal, sun)) * sunshine(lighting, point, 0.2F);
    float sky = 0.8F + 0.2F * normal.y - 0.25F * vector_dot(normal, ray) + 0.3F * vector_dot(normal, sun);
    return illuminate(lighting, ray, point, albedo, direct, sky);
}
