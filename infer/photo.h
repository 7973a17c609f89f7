// Pictures made ready for a network: from memory, or from files, one at a time or by threads that read ahead.
#pragma once
#include "base/error.h"
#include "data/augment.h"
#include "data/pixels.h"
#include "infer/letterbox.h"
#include "nn/model.h"

typedef struct {
    Letterbox letterbox;
    Image scaled;
    Image original;  // upright; without pixels unless it was asked for
    uint64_t key;    // as in a Tile
    Targets targets; // borrowed; only for a detector that measures the loss

    struct Resizer *resizer; // what photo_fill keeps from one frame to the next
} Photo;

// Thread-safe. After a failure there is nothing to free.
bool photo_read(const char *path, const Model *model, int size, bool with_original, Photo *photo, Error *error);

// Scales pixels into a photo that starts as {0} and is used again and again; `original` is left alone. Nothing is
// allocated once pixels of that size have been seen. It uses the calling thread's OpenMP threads. The caller frees the
// photo in the end, also after a failure.
bool photo_fill(Photo *photo, const Pixels *pixels, const Model *model, int size, Error *error);

void photo_free(Photo *photo);

typedef struct {
    int size;
    bool with_originals;
    int threads; // 0 for as many as the network uses
    int ahead;   // photos that may wait to be taken, besides one for each thread
} FeedOptions;

typedef struct Feed Feed;

// The paths and the model must outlive it.
Feed *feed_create(char *const *paths, int count, const Model *model, const FeedOptions *options);
void feed_free(Feed *feed);

// The next of the `count` photos, which the caller frees. A failure concerns that photo alone.
bool feed_next(Feed *feed, Photo *photo, Error *error);
