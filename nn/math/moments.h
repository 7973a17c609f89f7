// A process sums x and its square about a centre of its own, for accuracy. Sums about zero can be added up across
// processes, and in double precision they lose nothing that matters.
#pragma once
#include "nn/math/real.h"

FORMULA void moments_to_zero(double centre, double count, double *sum, double *squares) {
    *squares += centre * (2 * *sum + count * centre);
    *sum += count * centre;
}
