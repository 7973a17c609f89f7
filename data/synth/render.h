#pragma once
#include "base/error.h"
#include "base/image.h"
#include "data/synth/orchard.h"

// What can be seen of a subject.
typedef struct {
    Box box;     // around its visible parts
    float area;  // of those parts, in pixels; 0 if there are none
    float share; // of its part inside the frame that nothing hides
} Sighting;

// Fills the image's pixels, and one sighting for each of the orchard's subjects.
bool render_orchard(const Orchard *orchard, Image *image, Sighting *sightings, Error *error);
