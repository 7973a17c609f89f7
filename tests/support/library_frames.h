// Models in files and frames in memory, for the library's tests.
#pragma once
#include "include/espalier.h"
#include "tests/support/spots.h"

// Paths in the scratch folder. The second is a narrow copy of a cfg, with its starting values and a size of 64.
const char *spots_file(bool quantised);
const char *narrow_file(const char *path);

// BGR, with padded rows. The caller frees the pixels.
espalier_image noise_frame(int width, int height, uint64_t seed);
espalier_image spots_frame(int width, int height, const Detection *spots, int count); // scores are brightnesses

espalier_options cpu_options(int threads, float confidence);

// Needs cmocka.h.
#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        if ((call) != ESPALIER_OK)                                                                                     \
            fail_msg("%s", espalier_error());                                                                          \
    } while (0)
