// Writes a data set anew, as VOC: train/, val/ and test/, each with the images' own sub-folders.
#pragma once
#include "data/tags.h"

typedef struct Writer Writer;

// The folder must be new or empty, and outside the data set. `sheet` is as for tags_read. Until writer_finish, what is
// in the folder is refused as data.
Writer *writer_open(const char *folder, const Dataset *dataset, const char *sheet, Error *error);
void writer_free(Writer *writer);

// Copies every image that is in a split, byte for byte.
bool writer_copy_all(Writer *writer, Error *error);

// Adds a picture that was made from a copied sample, with that sample's split and tags, as NAME_SUFFIX.jpg.
// Thread-safe.
bool writer_add(Writer *writer, int sample, const char *suffix, const Image *image, const Label *labels, int count,
                Error *error);

bool writer_finish(Writer *writer, Error *error);
