// Sums across cards. They all go through one communicator and one stream, so that every card takes them in one order.
#include "base/memory.h"
#include "nn/backend/cuda/libraries.h"

#include <string.h>

struct Exchange {
    cudaStream_t stream;
    cudaEvent_t ready, summed;
    bool failed;
    Error error;
};

static bool check_cards_differ(Team *team, const struct cudaDeviceProp *card, Error *error) {
    int twin = -1;
    for (int rank = 0; rank < team->size; rank++) {
        struct cudaDeviceProp other = *card;
        team->broadcast(team, rank, &other.uuid, sizeof other.uuid);
        if (rank != team->rank && memcmp(&other.uuid, &card->uuid, sizeof other.uuid) == 0)
            twin = rank;
    }
    return twin < 0 || FAIL(error, "ranks %d and %d would share one %s; start one process a card, or add --device cpu",
                            team->rank, twin, card->name);
}

// The first sum loads NCCL's code and tries the links, which must not happen inside a capture.
static bool connect_cards(Exchange *exchange, Error *error) {
    void *value = NULL;
    bool ok = CUDA(cudaMalloc(&value, sizeof(float)), error) &&
              nccl_sum(exchange->stream, value, 1, SUM_FLOATS, error) &&
              CUDA(cudaStreamSynchronize(exchange->stream), error);
    cudaFree(value);
    return ok;
}

Exchange *exchange_open(Team *team, const struct cudaDeviceProp *card, Error *error) {
    Exchange *exchange = NEW(Exchange, 1);
    if (check_cards_differ(team, card, error) &&
        CUDA(cudaStreamCreateWithPriority(&exchange->stream, cudaStreamNonBlocking, -1), error) &&
        CUDA(cudaEventCreateWithFlags(&exchange->ready, cudaEventDisableTiming), error) &&
        CUDA(cudaEventCreateWithFlags(&exchange->summed, cudaEventDisableTiming), error) && nccl_join(team, error) &&
        connect_cards(exchange, error))
        return exchange;
    exchange_close(exchange);
    return NULL;
}

void exchange_close(Exchange *exchange) {
    if (!exchange)
        return;
    if (exchange->ready)
        cudaEventDestroy(exchange->ready);
    if (exchange->summed)
        cudaEventDestroy(exchange->summed);
    if (exchange->stream)
        cudaStreamDestroy(exchange->stream);
    free(exchange);
}

bool exchange_check(const Exchange *exchange, Error *error) {
    return !exchange || !exchange->failed || FAIL(error, "%s", exchange->error.message);
}

static void start_sum(const Launch *launch, void *values, size_t count, SumType type) {
    Exchange *exchange = launch->exchange;
    Error *error = &exchange->error;
    exchange->failed = exchange->failed || !CUDA(cudaEventRecord(exchange->ready, launch->stream), error) ||
                       !CUDA(cudaStreamWaitEvent(exchange->stream, exchange->ready, 0), error) ||
                       !nccl_sum(exchange->stream, values, count, type, error);
}

void launch_finish_sums(const Launch *launch) {
    Exchange *exchange = launch->exchange;
    Error *error = &exchange->error;
    exchange->failed = exchange->failed || !CUDA(cudaEventRecord(exchange->summed, exchange->stream), error) ||
                       !CUDA(cudaStreamWaitEvent(launch->stream, exchange->summed, 0), error);
}

void launch_sum(const Launch *launch, void *values, size_t count, SumType type) {
    start_sum(launch, values, count, type);
    launch_finish_sums(launch);
}

static void launch_sum_gradients(const Launch *launch, const Call *call) {
    start_sum(launch, call->gradients[0], call->attributes.size, SUM_FLOATS);
}

const Kernel kernel_sum_gradients = {launch_sum_gradients, NULL};
