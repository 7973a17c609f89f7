// The CUDA back end's own view of its Device.
#pragma once
#include "nn/backend/cuda/kernels.h"

enum { STAGES = 16, STAGE_BYTES = 2 << 20 };

// A stream, with page-locked memory through which uploads reach it without waiting.
typedef struct {
    cudaStream_t stream;
    char *stages;
    cudaEvent_t sent[STAGES];
    int next_stage;
} Queue;

// Where convolutions run.
typedef struct {
    cudaStream_t stream;
    void *workspace;
} Lane;

typedef struct Libraries Libraries;
typedef struct Tuner Tuner;
typedef struct Pictures Pictures;

typedef struct {
    Device device;
    int processors, generation; // the compute capability's first digit
    size_t memory;
    Queue queue;
    Lane main, side; // the first is the queue's stream; weight gradients run beside it
    size_t workspace_bytes;
    Libraries *libraries;
    Tuner *tuner;
    Pictures *pictures;
    Exchange *exchange; // NULL without a team
} Card;

// The plug-in's one exported function.
Device *cuda_open(Team *team, Error *error) __attribute__((visibility("default")));

size_t unused_bytes(void);

bool cuda_succeeded(cudaError_t status, const char *action, Error *error);
#define CUDA(call, error) cuda_succeeded(call, #call, error)

bool queue_open(Queue *queue, int priority, Error *error);
bool queue_upload(Queue *queue, void *target, const void *source, size_t size, Error *error);
void queue_close(Queue *queue);

// Turns what `enqueue` puts on the main stream into a graph, without running it.
bool capture_graph(Card *card, bool (*enqueue)(void *argument, Error *error), void *argument, cudaGraphExec_t *graph,
                   Error *error);

// In pictures.c.
bool pictures_compose(Device *device, const Composition *compositions, View pixels, Error *error);
void pictures_free(Pictures *pictures);
size_t pictures_spare_bytes(const Pictures *pictures); // what they hold beyond one batch's needs; takes NULL
void pictures_drop(Pictures *pictures);                // gives it up, at the cost of uploading them again

// In exchange.c. Every process of the team opens one, on a card of its own. The last two take NULL.
Exchange *exchange_open(Team *team, const struct cudaDeviceProp *card, Error *error);
bool exchange_check(const Exchange *exchange, Error *error);
void exchange_close(Exchange *exchange);

// In program.c.
Program *program_compile(Device *device, const Context *context, const Call *calls, int count, Error *error);
bool program_load_weights(Program *program, Error *error);
bool program_run(Program *program, double *seconds, Error *error);
void program_free(Program *program);
