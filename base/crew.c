#include "base/crew.h"

#include "base/memory.h"

void crew_start(Crew *crew, int count, void *(*run)(void *owner), void *owner) {
    *crew =
        (Crew){.lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER, .threads = NEW(pthread_t, count)};
    while (crew->count < count && pthread_create(&crew->threads[crew->count], NULL, run, owner) == 0)
        crew->count++;
}

void crew_stop(Crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->closing = true;
    pthread_cond_broadcast(&crew->work);
    pthread_mutex_unlock(&crew->lock);
    for (int i = 0; i < crew->count; i++)
        pthread_join(crew->threads[i], NULL);
    free(crew->threads);
}
