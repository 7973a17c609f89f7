#include "infer/photo.h"

#include "base/crew.h"
#include "base/memory.h"
#include "data/codec.h"

#include <omp.h>

bool photo_read(const char *path, const Model *model, int size, bool with_original, Photo *photo, Error *error) {
    *photo = (Photo){0};
    ImageHeader header;
    if (!image_inspect(path, false, &header, error))
        return false;
    photo->letterbox = letterbox_for(model, header.width, header.height, size);
    // Not scaled from the original, so that asking for that does not change the detections.
    Image image;
    if (!image_read_resized(path, photo->letterbox.width, photo->letterbox.height, RESIZE_AREA, &image, error))
        return false;
    photo->scaled = image;
    if (!with_original)
        return true;
    if (!image_read(path, &image, error)) {
        photo_free(photo);
        return false;
    }
    photo->original = image;
    return true;
}

enum { BURST_A_THREAD = 8, BURST_BYTES = 128 << 20 };

typedef struct {
    bool done, ok;
    Photo photo;
    Error error;
} Slot;

struct Feed {
    char *const *paths;
    int count;
    const Model *model;
    FeedOptions options;

    Crew crew; // its lock guards the rest
    pthread_cond_t finished;
    Slot *slots; // a ring: photo i is in slot i % slot_count
    int slot_count;
    int claimed, taken;
    int allowed; // photos before this one may be claimed
};

// Called with the lock held, which it gives up while it decodes.
static void read_one(Feed *feed) {
    int index = feed->claimed++;
    Slot *slot = &feed->slots[index % feed->slot_count];
    pthread_mutex_unlock(&feed->crew.lock);
    slot->ok = photo_read(feed->paths[index], feed->model, feed->options.size, feed->options.with_originals,
                          &slot->photo, &slot->error);
    pthread_mutex_lock(&feed->crew.lock);
    slot->done = true;
    pthread_cond_signal(&feed->finished);
}

static void *read_ahead(void *argument) {
    Feed *feed = argument;
    pthread_mutex_lock(&feed->crew.lock);
    while (!feed->crew.closing && feed->claimed < feed->count) {
        if (feed->claimed < feed->allowed)
            read_one(feed);
        else
            pthread_cond_wait(&feed->crew.work, &feed->crew.lock);
    }
    pthread_mutex_unlock(&feed->crew.lock);
    return NULL;
}

Feed *feed_create(char *const *paths, int count, const Model *model, const FeedOptions *options) {
    int threads = LESSER(options->threads ? options->threads : omp_get_max_threads(), count);
    Feed *feed = NEW(Feed, 1);
    *feed = (Feed){
        .paths = paths, .count = count, .model = model, .options = *options, .finished = PTHREAD_COND_INITIALIZER};
    int fitting = options->with_originals ? 0 : BURST_BYTES / 3 / options->size / options->size;
    int burst = GREATER(LESSER(BURST_A_THREAD * threads, fitting), threads);
    feed->allowed = feed->slot_count = GREATER(burst + options->ahead, 1);
    feed->slots = NEW(Slot, feed->slot_count);
    crew_start(&feed->crew, threads, read_ahead, feed);
    return feed;
}

void feed_free(Feed *feed) {
    if (!feed)
        return;
    crew_stop(&feed->crew);
    for (int i = 0; i < feed->slot_count; i++)
        photo_free(&feed->slots[i].photo);
    free(feed->slots);
    free(feed);
}

bool feed_next(Feed *feed, Photo *photo, Error *error) {
    pthread_mutex_lock(&feed->crew.lock);
    if (feed->claimed == feed->taken) // no thread has started on it, or none could be created
        read_one(feed);
    Slot *slot = &feed->slots[feed->taken % feed->slot_count];
    bool behind = !slot->done;
    while (!slot->done)
        pthread_cond_wait(&feed->finished, &feed->crew.lock);
    bool ok = slot->ok;
    *photo = slot->photo;
    if (!ok)
        *error = slot->error;
    slot->photo = (Photo){0};
    slot->done = false;
    feed->taken++;
    // One decoding thread holds up all of a network's threads, so unless they are behind they decode together.
    if (behind || feed->options.with_originals || feed->allowed - feed->taken <= feed->options.ahead) {
        feed->allowed = feed->taken + feed->slot_count;
        pthread_cond_broadcast(&feed->crew.work);
    }
    pthread_mutex_unlock(&feed->crew.lock);
    return ok;
}
