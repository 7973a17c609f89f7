#include "base/random.h"

#include <math.h>

uint64_t random_bits(Random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

Random random_stream(uint64_t seed, uint64_t stream) {
    Random random = {seed};
    random.state = random_bits(&random) ^ stream;
    return (Random){random_bits(&random)};
}

int random_below(Random *random, int bound) {
    return (int)(random_bits(random) % (uint64_t)bound);
}

double random_uniform(Random *random, double low, double high) {
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_uniform(random, 0, 1)));
    return radius * cos(random_uniform(random, 0, 2 * M_PI));
}

void random_shuffle(Random *random, int *items, int count) {
    for (int i = count - 1; i > 0; i--) {
        int j = random_below(random, i + 1), item = items[i];
        items[i] = items[j];
        items[j] = item;
    }
}
