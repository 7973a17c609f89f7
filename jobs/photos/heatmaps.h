// Heat maps of a tour's photos, as files: by one model or several, and held against labelled boxes.
#pragma once
#include "infer/gradcam.h"
#include "jobs/photos/labels.h"
#include "jobs/photos/tour.h"

typedef enum { PER_IMAGE, PER_CLASS, PER_DETECTION } MapScope;

enum { MOST_VIEWERS = 8 };

extern const char *const method_words[METHOD_COUNT + 1]; // in files' names and --method; the last is "all"
extern const char *const method_names[METHOD_COUNT];     // for people

// One of the models.
typedef struct {
    // The caller's; the rest starts as zero.
    const char *path, *name;
    Search search;

    Explainer *explainer;
    Detections found, selected;   // in the photo in hand: of every class, and of the wanted ones
    HeatShare sums[METHOD_COUNT]; // over the maps that have heat and labels
    int scored[METHOD_COUNT];
} Viewer;

// What became of one map.
typedef struct {
    const Viewer *viewer;
    Method method;
    Heatmap map; // without its values
    int *places; // of the detections that it explains, among the viewer's selected ones
    int count;
    HeatShare share; // if the photo has labels
    char *note;      // that share for people, or else the count
    char *picture, *array;
    char *sheet; // that shows it beside the maps before it, if it is the last on one; or NULL
} WrittenMap;

typedef struct {
    // The caller's; the rest starts as zero.
    Tour *tour; // of stills, with an `out`, scaled for the first viewer
    MapScope scope;
    int method;        // a Method, or METHOD_COUNT for each
    const char *layer; // as for explainer_create
    Viewer viewers[MOST_VIEWERS];
    int viewer_count;
    const char *data; // the labels' source, for messages; NULL without any
    PhotoLabels labels;

    // Of the photo in hand.
    const Photo *photo;
    const Sample *sample; // or NULL
    Gallery sheet;
    WrittenMap *maps;
    int map_count;
} Heatmaps;

// Opens the tour, on the images that all the viewers have in that split of the labels' data (see jobs/labelled.h).
bool heatmaps_open_split(Heatmaps *job, int split, Error *error);

bool heatmaps_start(Heatmaps *job, Device *device, Type precision, Error *error);

// From a visit. The viewers' detections and the maps hold until the next call.
bool heatmaps_write(Heatmaps *job, const Photo *photo, Error *error);

// With the searches and the labels; also after a failure.
void heatmaps_close(Heatmaps *job);
