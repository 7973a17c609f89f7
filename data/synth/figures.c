#include "data/synth/figures.h"

#include "base/memory.h"

static const Vector UP = {0, 1, 0};

// Draws are made in statements of their own: C leaves the order of arguments and initialisers to the compiler.
static Vector random_in_ball(Random *random) {
    for (;;) {
        Vector point;
        point.x = random_uniform(random, -1, 1);
        point.y = random_uniform(random, -1, 1);
        point.z = random_uniform(random, -1, 1);
        if (vector_dot(point, point) <= 1)
            return point;
    }
}

static Colour random_blend(Random *random, const unsigned pair[2]) {
    Colour blend = vector_mix(colour_of(pair[0]), colour_of(pair[1]), random_uniform(random, 0, 1));
    return vector_scale(blend, random_uniform(random, 0.7, 1.15));
}

static void add_rod(Orchard *orchard, Rod rod) {
    APPEND(orchard->rods, orchard->rod_count, rod);
}

static int add_subject(Orchard *orchard, SubjectKind kind, Vector foot) {
    APPEND(orchard->subjects, orchard->subject_count, (Subject){kind, foot});
    return orchard->subject_count - 1;
}

// Distant crowns have fewer and larger leaves, which cover as much.
static void add_leaves(Orchard *orchard, Vector centre, float spread, Random *random) {
    const SeasonLook *look = &SEASON_LOOKS[orchard->season];
    float coarseness = centre.z < 0.5F ? 3 : fmaxf(1, hypotf(centre.x, centre.z) / 5);
    float shade = random_uniform(random, 0.75, 1.15), expected = 64 * look->foliage / (coarseness * coarseness);
    for (int i = (int)(expected + random_uniform(random, 0, 1)); i > 0; i--) {
        Vector base = vector_step(centre, random_in_ball(random), spread);
        Vector tip = vector_step(base, vector_add(random_in_ball(random), (Vector){0, -0.4F, 0}), 0.08F * coarseness);
        float radius = random_uniform(random, 0.02, 0.032) * coarseness;
        bool accent = random_uniform(random, 0, 1) < look->accent_share;
        Colour colour = random_blend(random, accent ? look->accent : look->leaf);
        if (accent && orchard->season != SEASON_SPRING)
            add_rod(orchard, (Rod){base, base, 0.042F, 0.042F, colour, SURFACE_SMOOTH, NO_SUBJECT});
        else
            add_rod(orchard, (Rod){base, accent ? base : tip, radius, accent ? radius : radius / 4,
                                   vector_scale(colour, shade), SURFACE_LEAF, NO_SUBJECT});
    }
}

// Grows `bough` by `growth`, and forks it `forks` more times.
static void add_bough(Orchard *orchard, Rod bough, Vector growth, int forks, Random *random) {
    float length = sqrtf(vector_dot(growth, growth));
    bough.to = vector_add(bough.from, growth);
    bough.to_radius = bough.from_radius * (forks ? 0.6F : 0.3F);
    add_rod(orchard, bough);
    if (forks < 2)
        add_leaves(orchard, bough.to, 0.36F, random);
    for (int i = 0; forks > 0 && i < 3; i++) {
        Rod shoot = bough;
        shoot.from = vector_mix(bough.from, bough.to, 1 - 0.22F * i);
        shoot.from_radius = bough.to_radius * (i ? 0.75F : 1);
        Vector heading = vector_unit(vector_step(vector_unit(growth), random_in_ball(random), i ? 1.4F : 0.6F));
        heading.y = fmaxf(heading.y, 0); // keeps the crown off the trunk
        add_bough(orchard, shoot, vector_scale(heading, length * random_uniform(random, 0.6, 0.85)), forks - 1, random);
    }
}

// From the flared foot to the fork. Returns its top piece.
static Rod add_trunk(Orchard *orchard, const Variety *variety, Vector foot, Random *random) {
    static const float HEIGHTS[] = {0.16F, 0.55F, 1}, GIRTHS[] = {1.02F, 0.92F, 0.95F};
    float radius = variety->trunk_radius * random_uniform(random, 0.85, 1.15);
    float height = variety->fork_height * random_uniform(random, 0.9, 1.1);
    Vector lean = vector_step(UP, random_in_ball(random), 0.1F);
    Rod piece = {.to = foot, .to_radius = 1.25F * radius, .surface = SURFACE_BARK};
    piece.colour = vector_scale(variety->bark, random_uniform(random, 0.8, 1.2));
    piece.subject = add_subject(orchard, SUBJECT_TRUNK, foot);
    for (int i = 0; i < COUNT_OF(HEIGHTS); i++) {
        piece.from = piece.to;
        piece.from_radius = piece.to_radius;
        piece.to =
            vector_step(vector_step(foot, lean, height * HEIGHTS[i]), random_in_ball(random), 0.04F * HEIGHTS[i]);
        piece.to_radius = radius * GIRTHS[i];
        add_rod(orchard, piece);
    }
    return piece;
}

void figure_tree(Orchard *orchard, const Variety *variety, Vector foot, Random *random) {
    enum { BOUGHS = 5 };
    Rod top = add_trunk(orchard, variety, foot, random);
    float turn = random_uniform(random, 0, 2 * M_PI);
    for (int i = 0; i < BOUGHS; i++) {
        bool leader = i == 0;
        float angle = turn + 2 * M_PI * i / (BOUGHS - 1) + random_uniform(random, -0.4, 0.4);
        float reach = variety->crown_radius * (leader ? 0.1 : random_uniform(random, 0.4, 0.58));
        float rise = variety->crown_height * (leader ? 0.52 : random_uniform(random, 0.22, 0.4));
        Vector growth = {reach * cosf(angle), rise, reach * sinf(angle)};
        Rod bough = {.from = vector_step(top.to, vector_unit(growth), 0.45F * top.to_radius),
                     .from_radius = 0.55F * top.to_radius,
                     .colour = top.colour,
                     .surface = SURFACE_BARK,
                     .subject = NO_SUBJECT};
        add_bough(orchard, bough, growth, 2, random);
    }
}

void figure_tuft(Orchard *orchard, Vector foot, Random *random) {
    float height = random_uniform(random, 0.025, 0.075), radius = 0.0012F + 0.0008F * foot.z;
    for (int i = 0; i < 4; i++) {
        Vector tip = vector_step(foot, vector_step(UP, random_in_ball(random), 0.7F), height);
        Colour colour = random_blend(random, SEASON_LOOKS[orchard->season].grass);
        add_rod(orchard, (Rod){foot, tip, radius, radius / 4, colour, SURFACE_LEAF, NO_SUBJECT});
    }
}

typedef enum { WEAR_SKIN, WEAR_HAIR, WEAR_SHIRT, WEAR_TROUSERS, WEAR_BOOTS, WEAR_COUNT } Wear;

// A part of the right half of a body 1.75 m tall that faces z. Each end moves along z by its swing times the stride.
typedef struct {
    Vector from, to;
    float from_radius, to_radius, from_swing, to_swing;
    Wear wear;
} BodyPart;

static const BodyPart BODY[] = {
    {{0.09F, 0.9F, 0}, {0.1F, 0.5F, 0.02F}, 0.095F, 0.068F, 0, 0.6F, WEAR_TROUSERS},
    {{0.1F, 0.5F, 0.02F}, {0.11F, 0.24F, 0}, 0.068F, 0.055F, 0.6F, 0.85F, WEAR_TROUSERS},
    {{0.11F, 0.26F, 0}, {0.11F, 0.06F, 0}, 0.06F, 0.052F, 0.83F, 1, WEAR_BOOTS},
    {{0.11F, 0.05F, 0}, {0.13F, 0.04F, 0.15F}, 0.052F, 0.042F, 1, 1, WEAR_BOOTS},
    {{0.06F, 1, 0}, {0.075F, 1.35F, 0}, 0.118F, 0.122F, 0, 0, WEAR_SHIRT},
    {{0.19F, 1.4F, 0}, {0.25F, 1.12F, 0}, 0.06F, 0.048F, 0, -0.4F, WEAR_SHIRT},
    {{0.25F, 1.12F, 0}, {0.26F, 0.9F, 0.06F}, 0.048F, 0.038F, -0.4F, -0.8F, WEAR_SHIRT},
    {{0.26F, 0.87F, 0.07F}, {0.255F, 0.8F, 0.08F}, 0.036F, 0.03F, -0.85F, -0.9F, WEAR_SKIN},
    {{0, 1.45F, 0}, {0, 1.56F, 0.01F}, 0.052F, 0.048F, 0, 0, WEAR_SKIN},
    {{0, 1.59F, 0.03F}, {0, 1.64F, 0.015F}, 0.072F, 0.09F, 0, 0, WEAR_SKIN},
    {{0, 1.62F, -0.03F}, {0, 1.67F, -0.005F}, 0.08F, 0.094F, 0, 0, WEAR_HAIR},
};

static const unsigned WARDROBE[WEAR_COUNT][6] = {
    [WEAR_SKIN] = {0xF0C8A8, 0xE0AC88, 0xC89068, 0xA87048, 0x805030, 0x603C28},
    [WEAR_HAIR] = {0x282020, 0x403028, 0x684828, 0xB09050, 0x989898, 0x202028},
    [WEAR_SHIRT] = {0xD03830, 0x3070C0, 0xF08820, 0xE8E8E0, 0xE0D030, 0x487878},
    [WEAR_TROUSERS] = {0x384870, 0x303038, 0x506890, 0x887860, 0x485040, 0x606068},
    [WEAR_BOOTS] = {0x282828, 0x304830, 0x503828, 0x383840, 0x282828, 0x705030},
};

// `across` is the body's x axis in the world, which is mirrored for the left half.
static Vector body_point(Vector point, float swing, Vector foot, Vector across, Vector ahead, float scale) {
    Vector place = vector_step(vector_step(vector_scale(UP, point.y), across, point.x), ahead, point.z + swing);
    return vector_step(foot, place, scale);
}

void figure_person(Orchard *orchard, Vector foot, Random *random) {
    int subject = add_subject(orchard, SUBJECT_PERSON, foot);
    float scale = random_uniform(random, 0.88, 1.06), heading = random_uniform(random, 0, 2 * M_PI);
    float stride = random_uniform(random, -0.28, 0.28), build = scale * random_uniform(random, 0.95, 1.15);
    Colour colours[WEAR_COUNT];
    for (int wear = 0; wear < WEAR_COUNT; wear++)
        colours[wear] = colour_of(WARDROBE[wear][random_below(random, COUNT_OF(WARDROBE[wear]))]);
    Vector ahead = {sinf(heading), 0, cosf(heading)};
    for (int side = -1; side <= 1; side += 2) {
        Vector across = {side * ahead.z, 0, -side * ahead.x};
        for (const BodyPart *part = BODY; part < BODY + COUNT_OF(BODY); part++) {
            Vector from = body_point(part->from, side * stride * part->from_swing, foot, across, ahead, scale);
            Vector to = body_point(part->to, side * stride * part->to_swing, foot, across, ahead, scale);
            add_rod(orchard, (Rod){from, to, build * part->from_radius, build * part->to_radius, colours[part->wear],
                                   SURFACE_SMOOTH, subject});
        }
    }
}
