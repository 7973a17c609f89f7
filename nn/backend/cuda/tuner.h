// Chooses a method for each convolution by timing them, and remembers the choice in the user's cache folder.
#pragma once
#include "nn/backend/cuda/libraries.h"

Tuner *tuner_create(Card *card, bool saves); // all the processes of a team read the cache, and one saves it
void tuner_free(Tuner *tuner);

// The tuner owns the result. Trials overwrite the problem's result, which must have room for a wide gradient.
// Without `measure`, a problem that has never been timed gets its libraries' first suggestion.
const Method *tuner_choose(Tuner *tuner, const Problem *problem, Operands operands, bool measure, Error *error);

// Writes any new choices. A cache that cannot be written costs only time, so this does not fail.
void tuner_save(Tuner *tuner);
