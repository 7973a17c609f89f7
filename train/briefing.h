// What a leader tells its team at the start of a training. The others then need no file but the images, and cannot
// come to other labels, splits or settings than the leader's.
#pragma once
#include "base/parcel.h"
#include "train/recipe.h"
#include "train/workshop.h"

typedef struct {
    Workshop workshop;
    Recipe recipe;
    Model *model, *teacher;
    Dataset dataset;
    Parcel parcel; // which the data set and the subsets point into
} Briefing;

void briefing_give(const Workshop *workshop, const Model *model, const Recipe *recipe);

// `own` has this process's device, team and threads. The briefing must stay in place, and is freed after a failure too.
bool briefing_take(Briefing *briefing, const Workshop *own, Error *error);
void briefing_free(Briefing *briefing); // safe on a zeroed one
