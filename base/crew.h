// Threads that wait for work on a condition of their owner's.
#pragma once
#include <pthread.h>
#include <stdbool.h>

typedef struct {
    pthread_mutex_t lock; // guards `closing`, and whatever else the owner shares with the threads
    pthread_cond_t work;
    bool closing; // the threads return when they see it
    pthread_t *threads;
    int count;
} Crew;

// Starts up to `count` threads. One that cannot start only costs speed, so the owner must be able to do the work too.
void crew_start(Crew *crew, int count, void *(*run)(void *owner), void *owner);
void crew_stop(Crew *crew); // waits for them
