// The figures of a slim run, and the page that holds them.
#pragma once
#include "jobs/slim.h"

#define REPORT_FILE "report.html"
#define HEATMAP_FILES(number) "gradcam/" #number "-dense.jpg", "gradcam/" #number "-pruned.jpg"
#define REPORT_FILES                                                                                                   \
    REPORT_FILE, "accuracy.svg", "loss.svg", "gammas.svg", HEATMAP_FILES(1), HEATMAP_FILES(2), HEATMAP_FILES(3),       \
        HEATMAP_FILES(4)

bool report_write(const Run *run, const Slimming *slimming, Error *error);
