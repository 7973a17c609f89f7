#include "base/parcel.h"

#include "base/memory.h"

#include <string.h>

enum { ALIGNMENT = 8 };

void parcel_put(Parcel *parcel, const void *value, size_t size) {
    if (!size)
        return;
    size_t end = parcel->size + ROUND_UP(size, ALIGNMENT);
    if (end > parcel->room) {
        parcel->room = GREATER(end, 2 * parcel->room);
        parcel->bytes = realloc(parcel->bytes, parcel->room); // NOLINT(bugprone-suspicious-realloc-usage)
        if (!parcel->bytes)
            out_of_memory();
    }
    memset(parcel->bytes + end - ALIGNMENT, 0, ALIGNMENT);
    memcpy(parcel->bytes + parcel->size, value, size);
    parcel->size = end;
}

void parcel_put_text(Parcel *parcel, const char *text) {
    parcel_put(parcel, text, strlen(text) + 1);
}

void parcel_broadcast(Team *team, int from, Parcel *parcel) {
    team->broadcast(team, from, &parcel->size, sizeof parcel->size);
    if (team->rank != from)
        parcel->bytes = allocate(parcel->size, 1);
    team->broadcast(team, from, parcel->bytes, parcel->size);
}

void *parcel_take(Parcel *parcel, size_t size) {
    char *value = parcel->bytes + parcel->taken;
    parcel->taken += ROUND_UP(size, ALIGNMENT);
    return value;
}

char *parcel_take_text(Parcel *parcel) {
    return parcel_take(parcel, strlen(parcel->bytes + parcel->taken) + 1);
}
