// A subset's images at one size, decoded by background threads and kept within a bound.
// One thread calls these functions. An image is known by its place in the subset.
#pragma once
#include "base/composition.h"
#include "data/split.h"

#include <stddef.h>

typedef struct ImageCache ImageCache;

// Images are fitted to a long side of `size`. The subset must outlive the cache.
ImageCache *image_cache_create(const Subset *samples, int size, int threads, size_t most_bytes);
void image_cache_free(ImageCache *cache);

// Has an image decoded, and keeps it until each hold has been released. Images that nothing holds make room for it.
// If that is not enough, a `needed` image exceeds the bound, and for any other the result is false and nothing is held.
bool image_cache_hold(ImageCache *cache, int place, bool needed);
void image_cache_release(ImageCache *cache, int place);

// Gives a tile the pixels and the key of a held image, helping to decode while it waits.
bool image_cache_wait(ImageCache *cache, int place, Tile *tile, Error *error);

size_t image_cache_bytes(const ImageCache *cache); // of the images that are kept or on their way
