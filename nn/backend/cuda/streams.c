#include "base/memory.h"
#include "nn/backend/cuda/card.h"

#include <string.h>

bool cuda_succeeded(cudaError_t status, const char *action, Error *error) {
    if (status == cudaSuccess)
        return true;
    (void)cudaGetLastError();
    return FAIL(error, "CUDA: %s (in %.*s)", cudaGetErrorString(status), (int)strcspn(action, "("), action);
}

bool queue_open(Queue *queue, int priority, Error *error) {
    bool ok = CUDA(cudaStreamCreateWithPriority(&queue->stream, cudaStreamNonBlocking, priority), error) &&
              CUDA(cudaMallocHost((void **)&queue->stages, (size_t)STAGES * STAGE_BYTES), error);
    for (int i = 0; ok && i < STAGES; i++)
        ok = CUDA(cudaEventCreateWithFlags(&queue->sent[i], cudaEventDisableTiming), error);
    return ok;
}

// Waiting for a free stage is also what keeps the host from running far ahead of the card.
bool queue_upload(Queue *queue, void *target, const void *source, size_t size, Error *error) {
    for (size_t done = 0; done < size; done += STAGE_BYTES) {
        int index = queue->next_stage;
        char *stage = queue->stages + (size_t)index * STAGE_BYTES;
        size_t part = LESSER(size - done, (size_t)STAGE_BYTES);
        queue->next_stage = (index + 1) % STAGES;
        if (!CUDA(cudaEventSynchronize(queue->sent[index]), error))
            return false;
        memcpy(stage, (const char *)source + done, part);
        if (!CUDA(cudaMemcpyAsync((char *)target + done, stage, part, cudaMemcpyHostToDevice, queue->stream), error) ||
            !CUDA(cudaEventRecord(queue->sent[index], queue->stream), error))
            return false;
    }
    return true;
}

void queue_close(Queue *queue) {
    for (int i = 0; i < STAGES && queue->sent[i]; i++)
        cudaEventDestroy(queue->sent[i]);
    if (queue->stages)
        cudaFreeHost(queue->stages);
    if (queue->stream)
        cudaStreamDestroy(queue->stream);
}

bool capture_graph(Card *card, bool (*enqueue)(void *argument, Error *error), void *argument, cudaGraphExec_t *graph,
                   Error *error) {
    if (!CUDA(cudaStreamBeginCapture(card->main.stream, cudaStreamCaptureModeRelaxed), error))
        return false;
    cudaGraph_t captured = NULL;
    Error later;
    bool ok = enqueue(argument, error);
    ok = CUDA(cudaStreamEndCapture(card->main.stream, &captured), ok ? error : &later) && ok;
    ok = ok && CUDA(cudaGraphInstantiateWithFlags(graph, captured, cudaGraphInstantiateFlagUseNodePriority), error);
    if (captured)
        cudaGraphDestroy(captured);
    return ok;
}
