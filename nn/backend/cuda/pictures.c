// Composes batches on a stream of their own, while the step before them runs, from images kept on the card.
// Images lie in a ring, so the oldest make way; the ring grows when it fills, as far as the card has room.
#include "base/memory.h"
#include "nn/backend/cuda/card.h"

#include <string.h>

enum { ENTRIES = 1 << 18, LEAST_CAPACITY = 64 << 20, ALIGNMENT = 256 };

typedef struct {
    uint64_t key;
    size_t position; // in bytes ever written, so that it tells whether the image has been overwritten
} Entry;

struct Pictures {
    Queue queue;
    cudaEvent_t composed, taken;
    uint8_t *ring;
    size_t capacity, head, kept_bytes; // the last counts keyed images written since the ring last grew
    size_t least_capacity;             // for the last batch
    bool full_grown;
    Entry *entries; // by key; two keys with one entry only cost an upload
    char *batch;    // the pixels, then the compositions
    size_t batch_bytes;
    Reusable placed, tiles; // on the host: the compositions with the card's pointers, and a list of their tiles
};

static bool open_pictures(Card *card, Error *error) {
    Pictures *pictures = card->pictures = NEW(Pictures, 1);
    pictures->entries = NEW(Entry, ENTRIES);
    return queue_open(&pictures->queue, 0, error) &&
           CUDA(cudaEventCreateWithFlags(&pictures->composed, cudaEventDisableTiming), error) &&
           CUDA(cudaEventCreateWithFlags(&pictures->taken, cudaEventDisableTiming), error);
}

void pictures_free(Pictures *pictures) {
    if (!pictures)
        return;
    cudaFree(pictures->ring);
    cudaFree(pictures->batch);
    if (pictures->composed)
        cudaEventDestroy(pictures->composed);
    if (pictures->taken)
        cudaEventDestroy(pictures->taken);
    queue_close(&pictures->queue);
    free(pictures->entries);
    free(pictures->placed.bytes);
    free(pictures->tiles.bytes);
    free(pictures);
}

size_t pictures_spare_bytes(const Pictures *pictures) {
    return pictures ? pictures->capacity - LESSER(pictures->capacity, pictures->least_capacity) : 0;
}

void pictures_drop(Pictures *pictures) {
    cudaDeviceSynchronize();
    cudaFree(pictures->ring);
    pictures->ring = NULL;
    pictures->capacity = pictures->kept_bytes = 0;
    pictures->full_grown = false;
}

static bool reallocate(void **memory, size_t *size, size_t wanted, Error *error) {
    bool ok = CUDA(cudaDeviceSynchronize(), error) && CUDA(cudaFree(*memory), error);
    *memory = NULL;
    ok = ok && CUDA(cudaMalloc(memory, wanted), error);
    *size = ok ? wanted : 0;
    return ok;
}

static size_t image_bytes(Image image) {
    return (size_t)3 * image.width * image.height;
}

// `reach` is the most that this batch can move the ring's head.
static bool size_ring(Card *card, size_t reach, Error *error) {
    Pictures *pictures = card->pictures;
    pictures->least_capacity = GREATER(reach, (size_t)LEAST_CAPACITY);
    size_t wanted = GREATER(pictures->capacity, pictures->least_capacity);
    if (!pictures->full_grown && pictures->kept_bytes + reach > wanted) {
        size_t room = LESSER(card->memory / 2, (unused_bytes() + pictures->capacity) / 2);
        pictures->full_grown = 4 * wanted >= room;
        wanted = GREATER(wanted, LESSER(4 * wanted, room));
    }
    if (wanted == pictures->capacity)
        return true;
    // Moving the head a whole turn on marks every image as overwritten.
    pictures->head = ROUND_UP(pictures->head, wanted) + wanted;
    pictures->kept_bytes = 0;
    return reallocate((void **)&pictures->ring, &pictures->capacity, wanted, error);
}

// Points the tile at the card's copy. One at a position below `oldest` may be overwritten by this batch.
static bool place_tile(Pictures *pictures, Tile *tile, size_t oldest, Error *error) {
    Entry *entry = &pictures->entries[tile->key % ENTRIES];
    size_t size = image_bytes(tile->image), position = entry->position;
    if (!tile->key || entry->key != tile->key || position < oldest) {
        position = pictures->head;
        if (position % pictures->capacity + size > pictures->capacity)
            position = ROUND_UP(position, pictures->capacity);
        pictures->head = position + ROUND_UP(size, ALIGNMENT);
        if (!queue_upload(&pictures->queue, pictures->ring + position % pictures->capacity, tile->image.pixels, size,
                          error))
            return false;
        if (tile->key) {
            *entry = (Entry){tile->key, position};
            pictures->kept_bytes += size;
        }
    }
    tile->image.pixels = pictures->ring + position % pictures->capacity;
    return true;
}

static bool place_tiles(Card *card, Composition *compositions, int count, Error *error) {
    size_t most_tiles = (size_t)count * COUNT_OF(compositions->scenes) * SCENE_TILES;
    Tile **tiles = reusable_fit(&card->pictures->tiles, most_tiles * sizeof(Tile *));
    int tile_count = 0;
    size_t total = 0, largest = 0;
    for (Composition *composition = compositions; composition != compositions + count; composition++)
        for (Scene *scene = composition->scenes; scene != composition->scenes + composition->scene_count; scene++)
            for (Tile *tile = scene->tiles; tile != scene->tiles + scene->tile_count; tile++) {
                tiles[tile_count++] = tile;
                total += ROUND_UP(image_bytes(tile->image), ALIGNMENT);
                largest = GREATER(largest, image_bytes(tile->image));
            }
    // An image that would straddle the ring's end skips to its start.
    size_t reach = total + largest;
    bool ok = size_ring(card, reach, error);
    size_t oldest = card->pictures->head + reach - card->pictures->capacity;
    for (int i = 0; ok && i < tile_count; i++)
        ok = place_tile(card->pictures, tiles[i], oldest, error);
    return ok;
}

static bool sample(Card *card, const Composition *compositions, View pixels, Error *error) {
    Pictures *pictures = card->pictures;
    cudaStream_t stream = pictures->queue.stream;
    size_t size = shape_count(pixels.shape), offset = ROUND_UP(size, ALIGNMENT);
    size_t list_size = pixels.shape.batch * sizeof *compositions;
    if (offset + list_size > pictures->batch_bytes &&
        !reallocate((void **)&pictures->batch, &pictures->batch_bytes, offset + list_size, error))
        return false;
    if (!CUDA(cudaStreamWaitEvent(stream, pictures->taken, 0), error) ||
        !queue_upload(&pictures->queue, pictures->batch + offset, compositions, list_size, error))
        return false;
    View staged = pixels;
    staged.data = pictures->batch;
    launch_compose(&(Launch){.stream = stream}, (const Composition *)(pictures->batch + offset), staged);
    return CUDA(cudaGetLastError(), error) && CUDA(cudaEventRecord(pictures->composed, stream), error) &&
           CUDA(cudaStreamWaitEvent(card->main.stream, pictures->composed, 0), error) &&
           CUDA(cudaMemcpyAsync(pixels.data, staged.data, size, cudaMemcpyDeviceToDevice, card->main.stream), error) &&
           CUDA(cudaEventRecord(pictures->taken, card->main.stream), error);
}

bool pictures_compose(Device *device, const Composition *compositions, View pixels, Error *error) {
    Card *card = (Card *)device;
    if (!card->pictures && !open_pictures(card, error))
        return false;
    size_t size = pixels.shape.batch * sizeof *compositions;
    Composition *placed = memcpy(reusable_fit(&card->pictures->placed, size), compositions, size);
    return place_tiles(card, placed, pixels.shape.batch, error) && sample(card, placed, pixels, error);
}
