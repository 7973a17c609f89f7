// One synthetic scene: a camera in a lane between rows of trees, and everything that it may see.
#pragma once
#include "base/random.h"
#include "data/synth/camera.h"

#include <stdbool.h>

typedef enum { SEASON_SPRING, SEASON_SUMMER, SEASON_AUTUMN, SEASON_WINTER, SEASON_COUNT } Season;
typedef enum { SUBJECT_TRUNK, SUBJECT_PERSON, SUBJECT_KINDS } SubjectKind;
typedef enum { SURFACE_BARK, SURFACE_SMOOTH, SURFACE_LEAF } Surface;

// Colours are 0xRRGGBB; each use is a blend of a pair.
typedef struct {
    const char *name;
    unsigned leaf[2], accent[2], grass[2], soil[2], litter, hedge;
    float foliage;       // 1 is a full crown
    float accent_share;  // of the crown: blossom or fruit
    float litter_share;  // of the ground: petals, leaves or snow
    float sun_elevation; // degrees, at most
} SeasonLook;

extern const SeasonLook SEASON_LOOKS[SEASON_COUNT];

// The only shape there is: a tapered rod with round ends serves as trunk, twig, leaf, fruit, grass blade and arm.
typedef struct {
    Vector from, to;
    float from_radius, to_radius;
    Colour colour;
    Surface surface;
    int subject; // the labelled thing that it is part of, or NO_SUBJECT
} Rod;

enum { NO_SUBJECT = -1 };

typedef struct {
    SubjectKind kind;
    Vector foot;
} Subject;

typedef struct {
    Season season;
    bool back_light;
    Vector sun; // a unit vector towards it
    float exposure, cloudiness, litter_share;
    uint32_t pattern; // seeds the textures
    Pose pose;
    float row_spacing; // rows stand at odd multiples of half of it
    Rod *rods;         // those of one subject are consecutive
    int rod_count;
    Subject *subjects;
    int subject_count;
} Orchard;

// Scene number `index` of a seed. Every eight in a row hold each season in each light.
Orchard orchard_create(uint64_t seed, int index);
void orchard_free(Orchard *orchard);
