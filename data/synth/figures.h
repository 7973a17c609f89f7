// The things that stand in an orchard, added to it as rods.
#pragma once
#include "data/synth/orchard.h"

// What the trees of one orchard share.
typedef struct {
    float trunk_radius, fork_height, crown_radius, crown_height;
    Colour bark;
} Variety;

void figure_tree(Orchard *orchard, const Variety *variety, Vector foot, Random *random);
void figure_person(Orchard *orchard, Vector foot, Random *random);
void figure_tuft(Orchard *orchard, Vector foot, Random *random);
