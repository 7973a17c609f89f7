// A new folder of images with their labels, laid out as labelling tools and our own readers expect.
#pragma once
#include "data/dataset.h"

typedef enum { LABELS_VOC, LABELS_YOLO, LABELS_COCO } LabelStyle;

// What it points to must outlive the folder.
typedef struct {
    LabelStyle style;
    char *const *class_names; // each is one line of UTF-8
    int class_count;
    const char *origin; // who made the labels, for formats that can say so; or NULL
    bool whole_or_none; // until label_folder_finish, what is in it is refused as data
} LabelScheme;

typedef struct LabelFolder LabelFolder;

// The folder must be new or empty, so that no label is ever replaced.
LabelFolder *label_folder_open(const char *path, const LabelScheme *scheme, Error *error);
void label_folder_free(LabelFolder *folder);

// "STEM" "SUFFIX" "EXTENSION" as a name below the folder that shares its label file with no other. The caller frees it.
// Thread-safe.
char *label_folder_name(LabelFolder *folder, const char *stem, const char *suffix, const char *extension);

typedef struct {
    const char *name;     // from label_folder_name
    const Image *picture; // or NULL, and then:
    const char *source;   // a file that is copied byte for byte
    int width, height;    // upright
    const Label *labels;
    const float *scores; // one for each label; only COCO needs them
    int count;
} LabelledImage;

bool label_folder_add(LabelFolder *folder, const LabelledImage *image, Error *error); // thread-safe for VOC
bool label_folder_finish(LabelFolder *folder, Error *error);

// The extension for a copy of the file, with its dot.
const char *label_folder_extension(const char *source);
