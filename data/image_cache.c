#include "data/image_cache.h"

#include "base/crew.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"

#include <sys/queue.h>

typedef enum { SLOT_EMPTY, SLOT_QUEUED, SLOT_DECODING, SLOT_DONE } SlotState;

typedef struct Slot {
    const char *path;
    Image image;   // its size is known from the start
    char *failure; // why a slot that is done has no pixels
    SlotState state;
    int holds;
    TAILQ_ENTRY(Slot) link; // in `queue` while queued; in `idle` while done and not held
} Slot;

TAILQ_HEAD(SlotList, Slot);

struct ImageCache {
    Slot *slots;
    int slot_count;
    uint64_t first_key;
    size_t bytes, most_bytes;
    struct SlotList queue, idle; // oldest first
    Crew crew;                   // its lock guards the slots and the lists
    pthread_cond_t decoded;
};

static size_t slot_bytes(const Slot *slot) {
    return 3 * (size_t)slot->image.width * slot->image.height + IMAGE_SLACK;
}

static void empty_slot(ImageCache *cache, Slot *slot) {
    free(slot->image.pixels);
    free(slot->failure);
    slot->image.pixels = NULL;
    slot->failure = NULL;
    slot->state = SLOT_EMPTY;
    cache->bytes -= slot_bytes(slot);
}

// Called with the lock, which it lets go of while it works.
static void decode_next(ImageCache *cache) {
    Slot *slot = TAILQ_FIRST(&cache->queue);
    TAILQ_REMOVE(&cache->queue, slot, link);
    slot->state = SLOT_DECODING;
    pthread_mutex_unlock(&cache->crew.lock);
    Image image;
    Error error;
    bool ok = image_read_resized(slot->path, slot->image.width, slot->image.height, RESIZE_BILINEAR, &image, &error);
    pthread_mutex_lock(&cache->crew.lock);
    slot->image.pixels = ok ? image.pixels : NULL;
    slot->failure = ok ? NULL : text_format("%s; " SKIP_BAD_HINT, error.message);
    slot->state = SLOT_DONE;
    if (!slot->holds)
        TAILQ_INSERT_TAIL(&cache->idle, slot, link);
    pthread_cond_signal(&cache->decoded);
}

static void *decode_until_closed(void *argument) {
    ImageCache *cache = argument;
    pthread_mutex_lock(&cache->crew.lock);
    while (!cache->crew.closing) {
        if (TAILQ_EMPTY(&cache->queue))
            pthread_cond_wait(&cache->crew.work, &cache->crew.lock);
        else
            decode_next(cache);
    }
    pthread_mutex_unlock(&cache->crew.lock);
    return NULL;
}

ImageCache *image_cache_create(const Subset *samples, int size, int threads, size_t most_bytes) {
    ImageCache *cache = NEW(ImageCache, 1);
    *cache = (ImageCache){.slots = NEW(Slot, samples->count),
                          .slot_count = samples->count,
                          .first_key = tile_keys_reserve(samples->count),
                          .most_bytes = most_bytes,
                          .decoded = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&cache->queue);
    TAILQ_INIT(&cache->idle);
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        Slot *slot = &cache->slots[i];
        slot->path = sample->path;
        image_fit(sample->width, sample->height, size, &slot->image.width, &slot->image.height);
    }
    crew_start(&cache->crew, threads, decode_until_closed, cache);
    return cache;
}

void image_cache_free(ImageCache *cache) {
    if (!cache)
        return;
    crew_stop(&cache->crew);
    for (int i = 0; i < cache->slot_count; i++)
        if (cache->slots[i].state == SLOT_DONE)
            empty_slot(cache, &cache->slots[i]);
    free(cache->slots);
    free(cache);
}

static bool make_room_for(ImageCache *cache, size_t bytes) {
    while (cache->bytes + bytes > cache->most_bytes && !TAILQ_EMPTY(&cache->idle)) {
        Slot *slot = TAILQ_FIRST(&cache->idle);
        TAILQ_REMOVE(&cache->idle, slot, link);
        empty_slot(cache, slot);
    }
    return cache->bytes + bytes <= cache->most_bytes;
}

bool image_cache_hold(ImageCache *cache, int place, bool needed) {
    Slot *slot = &cache->slots[place];
    pthread_mutex_lock(&cache->crew.lock);
    if (slot->state == SLOT_DONE && !slot->holds)
        TAILQ_REMOVE(&cache->idle, slot, link);
    if (slot->state == SLOT_EMPTY && (make_room_for(cache, slot_bytes(slot)) || needed)) {
        cache->bytes += slot_bytes(slot);
        slot->state = SLOT_QUEUED;
        TAILQ_INSERT_TAIL(&cache->queue, slot, link);
        pthread_cond_signal(&cache->crew.work);
    }
    bool held = slot->state != SLOT_EMPTY;
    slot->holds += held;
    pthread_mutex_unlock(&cache->crew.lock);
    return held;
}

void image_cache_release(ImageCache *cache, int place) {
    Slot *slot = &cache->slots[place];
    pthread_mutex_lock(&cache->crew.lock);
    slot->holds--;
    if (!slot->holds && slot->state == SLOT_QUEUED) {
        TAILQ_REMOVE(&cache->queue, slot, link);
        empty_slot(cache, slot);
    } else if (!slot->holds && slot->state == SLOT_DONE) {
        TAILQ_INSERT_TAIL(&cache->idle, slot, link);
    }
    pthread_mutex_unlock(&cache->crew.lock);
}

bool image_cache_wait(ImageCache *cache, int place, Tile *tile, Error *error) {
    Slot *slot = &cache->slots[place];
    pthread_mutex_lock(&cache->crew.lock);
    while (slot->state != SLOT_DONE) {
        if (slot->state == SLOT_QUEUED)
            decode_next(cache);
        else
            pthread_cond_wait(&cache->decoded, &cache->crew.lock);
    }
    pthread_mutex_unlock(&cache->crew.lock);
    tile->image = slot->image;
    tile->key = cache->first_key + (uint64_t)place;
    return !slot->failure || FAIL(error, "%s", slot->failure);
}

size_t image_cache_bytes(const ImageCache *cache) {
    return cache->bytes;
}
