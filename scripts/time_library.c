// Times espalier_detect on BGR frames of usual sizes:  make build/time_library && build/time_library MODEL
#include "base/log.h"
#include "base/memory.h"
#include "base/order.h"
#include "include/espalier.h"

#include <stdio.h>

enum { RUNS = 51, FRAMES = 4, FRAME_BYTES = 1920 * 1080 * 3 }; // several frames, so that none stays in the near caches

static espalier_status time_size(espalier_detector *detector, const uint8_t *frames, int width, int height) {
    double times[RUNS];
    for (int i = 0; i < RUNS; i++) {
        espalier_image image = {frames + i % FRAMES * FRAME_BYTES, width, height, 0, ESPALIER_BGR};
        const espalier_detections *found;
        double start = clock_seconds();
        espalier_status status = espalier_detect(detector, &image, &found);
        if (status)
            return status;
        times[i] = 1000 * (clock_seconds() - start);
    }
    double first = times[0];
    qsort(times, RUNS, sizeof *times, compare_doubles);
    printf("%4d x %4d: median %.2f ms, first %.1f ms\n", width, height, times[RUNS / 2], first);
    return ESPALIER_OK;
}

int main(int count, char **arguments) {
    static const int sizes[][2] = {{640, 640}, {640, 480}, {640, 360}, {1280, 720}, {1920, 1080}};
    uint8_t *frames = allocate(FRAMES, FRAME_BYTES);
    for (uint32_t i = 0; i < FRAMES * FRAME_BYTES; i++)
        frames[i] = (uint8_t)(i * 2654435761U >> 24);
    espalier_detector *detector;
    espalier_status status = espalier_open(count == 2 ? arguments[1] : NULL, NULL, &detector);
    for (int i = 0; !status && i < COUNT_OF(sizes); i++)
        status = time_size(detector, frames, sizes[i][0], sizes[i][1]);
    if (status)
        fprintf(stderr, "%s\nusage: %s MODEL\n", espalier_error(), arguments[0]);
    espalier_close(detector);
    free(frames);
    return status != ESPALIER_OK;
}
