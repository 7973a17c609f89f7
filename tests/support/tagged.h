// Labelled photos, for the tests of tags and splits.
#pragma once
#include "tests/support/results.h"

#define BOX_XML(name, flags, left, right)                                                                              \
    "<object><name>" name "</name>" flags "<bndbox><xmin>" #left "</xmin><ymin>0</ymin><xmax>" #right                  \
    "</xmax><ymax>16</ymax></bndbox></object>"

// STEM.jpg as from put_photo, and STEM.xml with those objects. BOX_XML(name, "", 0, 32) is its white patch.
void put_labelled(const char *stem, const char *objects);

// The entry of subsets[] with that value, which must exist.
json_t *subset_with(const json_t *result, const char *value);
