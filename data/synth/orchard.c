#include "data/synth/orchard.h"

#include "base/memory.h"
#include "data/synth/figures.h"

#define DEGREE (M_PI / 180)

// clang-format off
const SeasonLook SEASON_LOOKS[SEASON_COUNT] = {
    {.name = "spring", .leaf = {0x6C9C38, 0xA4C454}, .accent = {0xF4BCD0, 0xFFF8F8}, .grass = {0x5C9430, 0x98BC48},
     .soil = {0x6C543C, 0x94785C}, .litter = 0xF4DCE4, .hedge = 0x58804C,
     .foliage = 0.8F, .accent_share = 0.6F, .litter_share = 0.12F, .sun_elevation = 52},
    {.name = "summer", .leaf = {0x386C28, 0x78A438}, .accent = {0xB4C448, 0xD88438}, .grass = {0x54842C, 0x9CAC48},
     .soil = {0x80644C, 0xAC9070}, .litter = 0xB0A060, .hedge = 0x386038,
     .foliage = 1.15F, .accent_share = 0.02F, .litter_share = 0.1F, .sun_elevation = 62},
    {.name = "autumn", .leaf = {0x98A030, 0xEC9420}, .accent = {0xB81818, 0xDC4020}, .grass = {0x6C8034, 0xACA050},
     .soil = {0x604834, 0x886C4C}, .litter = 0xD08C30, .hedge = 0x786834,
     .foliage = 0.8F, .accent_share = 0.04F, .litter_share = 0.3F, .sun_elevation = 42},
    {.name = "winter", .leaf = {0x705030, 0x947040}, .grass = {0x747448, 0xA49868},
     .soil = {0x54483C, 0x786858}, .litter = 0xECF0F8, .hedge = 0x68605C,
     .foliage = 0.015F, .litter_share = 0.6F, .sun_elevation = 30},
};
// clang-format on

static void choose_light(Orchard *orchard, Random *random) {
    const SeasonLook *look = &SEASON_LOOKS[orchard->season];
    float elevation = random_uniform(random, 18, look->sun_elevation * (orchard->back_light ? 0.7 : 1)) * DEGREE;
    float bearing = (random_uniform(random, -40, 40) + (orchard->back_light ? 0 : 180)) * DEGREE;
    orchard->sun = (Vector){sinf(bearing) * cosf(elevation), sinf(elevation), cosf(bearing) * cosf(elevation)};
    orchard->exposure = random_uniform(random, 0.85, 1.2);
    orchard->cloudiness = random_uniform(random, 0.25, 0.65);
    orchard->litter_share = look->litter_share * random_uniform(random, 0.4, 1.3);
    orchard->pattern = (uint32_t)random_bits(random);
}

static Pose choose_pose(Random *random) {
    Pose pose;
    pose.offset = random_uniform(random, -0.5, 0.5);
    pose.height = random_uniform(random, 0.45, 0.55);
    pose.yaw = random_uniform(random, -12, 12) * DEGREE;
    pose.pitch = random_uniform(random, -5, 3) * DEGREE;
    pose.focal_length = 0.5 / tan(random_uniform(random, 62, 74) * DEGREE / 2);
    return pose;
}

static Variety choose_variety(Random *random) {
    Variety variety;
    variety.trunk_radius = random_uniform(random, 0.1, 0.14);
    variety.fork_height = random_uniform(random, 0.75, 1);
    variety.crown_radius = random_uniform(random, 1, 1.3);
    variety.crown_height = random_uniform(random, 1.6, 2.1);
    variety.bark = vector_mix(colour_of(0x745438), colour_of(0x8C8070), random_uniform(random, 0, 1));
    return variety;
}

// The rows start behind the camera, for their shadows. A few trees have died and left gaps.
static void plant_rows(Orchard *orchard, Random *random) {
    Variety variety = choose_variety(random);
    float spacing = random_uniform(random, 2.2, 2.9), length = random_uniform(random, 13, 17);
    for (int row = -3; row <= 3; row += 2) {
        float start = -spacing * random_uniform(random, 1, 2);
        for (int i = 0; start + i * spacing < length; i++) {
            Vector foot = {row * orchard->row_spacing / 2, 0, start + i * spacing};
            foot.x += random_uniform(random, -0.03, 0.03);
            foot.z += random_uniform(random, -0.15, 0.15);
            if (random_uniform(random, 0, 1) > 0.03)
                figure_tree(orchard, &variety, foot, random);
        }
    }
}

static bool is_free(const Orchard *orchard, Vector foot) {
    for (int i = 0; i < orchard->subject_count; i++)
        if (hypotf(foot.x - orchard->subjects[i].foot.x, foot.z - orchard->subjects[i].foot.z) < 0.8F)
            return false;
    return true;
}

static void add_people(Orchard *orchard, Random *random) {
    static const int COUNTS[] = {0, 0, 1, 1, 1, 2};
    for (int wanted = COUNTS[random_below(random, COUNT_OF(COUNTS))]; wanted > 0;) {
        float reach = random_below(random, 4) ? 0.2F : 1.1F; // most keep to the lane
        Vector foot = {.x = orchard->row_spacing * random_uniform(random, -reach, reach)};
        foot.z = random_uniform(random, 2.8, 10);
        if (is_free(orchard, foot)) {
            figure_person(orchard, foot, random);
            wanted--;
        }
    }
}

// Only near the camera, where single blades show, and not on the bare strips under the trees.
static void sow_grass(Orchard *orchard, Random *random) {
    int tufts = orchard->season == SEASON_WINTER ? 400 : 3500;
    for (int i = 0; i < tufts; i++) {
        Vector foot = {.z = 0.7 * pow(10, random_uniform(random, 0, 1))};
        foot.x = orchard->pose.offset + foot.z * random_uniform(random, -1, 1);
        if (fabsf(remainderf(foot.x, orchard->row_spacing)) < orchard->row_spacing / 2 - 0.45F)
            figure_tuft(orchard, foot, random);
    }
}

Orchard orchard_create(uint64_t seed, int index) {
    Random random = random_stream(seed, index);
    Orchard orchard = {.season = index % SEASON_COUNT, .back_light = index / SEASON_COUNT % 2};
    orchard.pose = choose_pose(&random);
    orchard.row_spacing = random_uniform(&random, 3.4, 4.2);
    choose_light(&orchard, &random);
    plant_rows(&orchard, &random);
    add_people(&orchard, &random);
    sow_grass(&orchard, &random);
    return orchard;
}

void orchard_free(Orchard *orchard) {
    free(orchard->rods);
    free(orchard->subjects);
}
