// The colour of what a ray meets: sunlight, shadows, textures and haze.
#pragma once
#include "data/synth/orchard.h"

typedef struct {
    const Orchard *orchard;
    float *shadow_tops; // for each sunbeam, by where it would meet the ground: the height at which it is stopped
} Lighting;

Lighting lighting_create(const Orchard *orchard);
void lighting_free(Lighting *lighting);

// `ray` is a unit vector from the camera, and `point` is where it meets the surface.
Colour shade_sky(const Lighting *lighting, Vector ray);
Colour shade_ground(const Lighting *lighting, Vector ray, Vector point);
Colour shade_rod(const Lighting *lighting, Vector ray, Vector point, const Rod *rod);
