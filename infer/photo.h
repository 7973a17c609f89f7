// Image files made ready for a network, one at a time or by threads that read ahead.
#pragma once
#include "base/error.h"
#include "data/augment.h"
#include "infer/letterbox.h"
#include "nn/model.h"

typedef struct {
    Letterbox letterbox;
    Image scaled;
    Image original;  // upright; without pixels unless it was asked for
    uint64_t key;    // as in a Tile
    Targets targets; // borrowed; only for a detector that measures the loss
} Photo;

// Thread-safe. After a failure there is nothing to free.
bool photo_read(const char *path, const Model *model, int size, bool with_original, Photo *photo, Error *error);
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
