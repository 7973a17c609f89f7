// The page and the figures that a run leaves in its folder.
#pragma once
#include "jobs/figures/board.h"
#include "jobs/slim.h"

bool report_write(const Run *run, const Slimming *slimming, Error *error);

// For a run of one stage.
bool report_write_training(const Run *run, const Trained *trained, Error *error);
