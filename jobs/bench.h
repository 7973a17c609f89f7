// Times whole training steps or whole inferences on a synthetic batch.
#pragma once
#include "nn/engine.h"

typedef struct {
    bool train;
    int size, batch;
    int steps; // timed ones, after the warm-up; 0 for as many as fit in a few seconds
    Type precision;
    bool profile;
} BenchOptions;

// One kernel call, or the sum of those of a kind.
typedef struct {
    char name[NAME_SIZE]; // empty for a sum
    char shape[64];
    OpKind kind;
    int calls;
    double seconds;
    double arithmetic_seconds; // of its FLOPs, at the device's peak
    double floor_seconds;      // the slower of that and its bytes
    Cost cost;
} Timing;

typedef struct {
    int steps;
    double median, fastest, slowest; // seconds a step
    double images_per_second;        // at the median
    double peak_memory_mb;           // the whole process's, resident on the host
    double planned_memory_mb;        // the arena and the stores, on the device
    Timing *calls, *kinds;           // with `profile`: in running order, and slowest first
    int call_count, kind_count;
    Timing total; // of all calls
    Peaks peaks;  // with `profile`, if the device measures them; otherwise zeros
} BenchResult;

bool bench_run(Device *device, const Model *model, const BenchOptions *options, BenchResult *result, Error *error);
void bench_free(BenchResult *result);
