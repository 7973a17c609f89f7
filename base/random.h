#pragma once
#include <stdint.h>

// SplitMix64. Work that must not depend on scheduling takes a stream of its own, such as (epoch, sample).
typedef struct {
    uint64_t state;
} Random;

Random random_stream(uint64_t seed, uint64_t stream);
uint64_t random_bits(Random *random);
int random_below(Random *random, int bound);
double random_uniform(Random *random, double low, double high);
double random_normal(Random *random);
void random_shuffle(Random *random, int *items, int count);
