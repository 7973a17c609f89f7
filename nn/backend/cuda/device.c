#include "base/memory.h"
#include "nn/backend/cuda/tuner.h"

#include <stdio.h>

enum { TURING = 75, AMPERE = 8, MOST_WORKSPACE = 256 << 20, MOST_INFERENCE_BATCH = 16 };

static bool supports(const Device *device, Type precision) {
    return precision == TYPE_F32 || precision == TYPE_F16 ||
           (precision == TYPE_BF16 && ((const Card *)device)->generation >= AMPERE);
}

static bool takes_row_stride(OpKind kind) {
    return kind != OP_CONV && kind != OP_CONV_INPUT_GRADIENT && kind != OP_CONV_WEIGHT_GRADIENT;
}

size_t unused_bytes(void) {
    size_t available, total;
    return cudaMemGetInfo(&available, &total) == cudaSuccess ? available : 0;
}

// The kept images are only a cache, so they must not decide what fits.
static size_t free_bytes(Device *device) {
    return unused_bytes() + pictures_spare_bytes(((Card *)device)->pictures);
}

static void *allocate_zeroed(Device *device, size_t size, Error *error) {
    Card *card = (Card *)device;
    // The driver needs some room of its own, for graphs and for the libraries' code.
    if (pictures_spare_bytes(card->pictures) && size + 2 * card->workspace_bytes > unused_bytes())
        pictures_drop(card->pictures);
    void *memory = NULL;
    if (!CUDA(cudaMalloc(&memory, GREATER(size, 1)), error)) {
        error_prefix(error, "%s cannot give %zu MB", device->name, size >> 20);
        return NULL;
    }
    if (CUDA(cudaMemsetAsync(memory, 0, size, card->main.stream), error))
        return memory;
    cudaFree(memory);
    return NULL;
}

static void release(Device *device, void *memory) {
    cudaStreamSynchronize(((Card *)device)->main.stream);
    cudaFree(memory);
}

static bool upload(Device *device, void *target, const void *source, size_t size, Error *error) {
    return queue_upload(&((Card *)device)->queue, target, source, size, error);
}

static bool wait(Device *device, Error *error) {
    return CUDA(cudaStreamSynchronize(((Card *)device)->main.stream), error);
}

static bool download(Device *device, void *target, const void *source, size_t size, Error *error) {
    return CUDA(cudaMemcpyAsync(target, source, size, cudaMemcpyDeviceToHost, ((Card *)device)->main.stream), error) &&
           wait(device, error);
}

static void close_card(Device *device) {
    Card *card = (Card *)device;
    cudaDeviceSynchronize();
    exchange_close(card->exchange);
    pictures_free(card->pictures);
    tuner_free(card->tuner);
    libraries_close(card->libraries);
    cudaFree(card->main.workspace);
    cudaFree(card->side.workspace);
    if (card->side.stream)
        cudaStreamDestroy(card->side.stream);
    queue_close(&card->queue);
    free(card);
}

// A scheduler may show each process only its own card.
static bool choose_card(const Team *team, struct cudaDeviceProp *properties, Error *error) {
    int count = 1;
    if (team && !CUDA(cudaGetDeviceCount(&count), error))
        return false;
    int index = team ? team->local_rank % count : 0;
    return (!team || CUDA(cudaSetDevice(index), error)) && CUDA(cudaGetDeviceProperties(properties, index), error);
}

static bool identify(Card *card, const struct cudaDeviceProp *properties, Error *error) {
    snprintf(card->device.name, sizeof card->device.name, "%.100s", properties->name);
    card->processors = properties->multiProcessorCount;
    card->generation = properties->major;
    card->memory = properties->totalGlobalMem;
    card->workspace_bytes = LESSER(card->memory / 64, (size_t)MOST_WORKSPACE);
    // Validation must fit in what training leaves: an image for each gigabyte or so.
    card->device.inference_batch = (int)LESSER(card->memory / (1 << 30) + 1, (size_t)MOST_INFERENCE_BATCH);
    card->device.precision = card->generation >= AMPERE ? TYPE_BF16 : TYPE_F16;
    return 10 * properties->major + properties->minor >= TURING ||
           FAIL(error, "%s is older than Turing (GTX 16 and RTX 20), the first generation supported", properties->name);
}

// The main lane goes first when both have work, since everything waits for it.
static bool open_lanes(Card *card, Error *error) {
    if (!queue_open(&card->queue, -1, error))
        return false;
    card->main.stream = card->queue.stream;
    return CUDA(cudaStreamCreateWithPriority(&card->side.stream, cudaStreamNonBlocking, 0), error) &&
           CUDA(cudaMalloc(&card->main.workspace, card->workspace_bytes), error) &&
           CUDA(cudaMalloc(&card->side.workspace, card->workspace_bytes), error);
}

Device *cuda_open(Team *team, Error *error) {
    Card *card = NEW(Card, 1);
    card->device = (Device){.channel_multiple = PACK,
                            .weight_gradient_lag = 8,
                            .supports = supports,
                            .takes_row_stride = takes_row_stride,
                            .free_bytes = free_bytes,
                            .allocate = allocate_zeroed,
                            .release = release,
                            .upload = upload,
                            .download = download,
                            .wait = wait,
                            .compose = pictures_compose,
                            .compile = program_compile,
                            .load_weights = program_load_weights,
                            .run = program_run,
                            .free_program = program_free,
                            .close = close_card};
    struct cudaDeviceProp properties;
    if (choose_card(team, &properties, error) && identify(card, &properties, error) && open_lanes(card, error) &&
        (!team || (card->exchange = exchange_open(team, &properties, error))))
        card->libraries = libraries_open(error);
    if (!card->libraries) {
        close_card(&card->device);
        return NULL;
    }
    card->tuner = tuner_create(card, !team || team->rank == 0);
    return &card->device;
}
