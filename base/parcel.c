#include "base/parcel.h"

#include "base/memory.h"

#include <string.h>

enum { ALIGNMENT = 8 };

static GString *bytes_of(Parcel *parcel) {
    if (!parcel->bytes)
        parcel->bytes = g_string_new(NULL);
    return parcel->bytes;
}

void parcel_free(Parcel *parcel) {
    if (parcel->bytes)
        g_string_free(parcel->bytes, true);
}

void parcel_put(Parcel *parcel, const void *value, size_t size) {
    static const char padding[ALIGNMENT];
    g_string_append_len(bytes_of(parcel), value, (gssize)size);
    g_string_append_len(parcel->bytes, padding, (gssize)(ROUND_UP(size, ALIGNMENT) - size));
}

void parcel_put_text(Parcel *parcel, const char *text) {
    parcel_put(parcel, text, strlen(text) + 1);
}

void parcel_broadcast(Team *team, int from, Parcel *parcel) {
    size_t size = bytes_of(parcel)->len;
    team->broadcast(team, from, &size, sizeof size);
    team->broadcast(team, from, g_string_set_size(parcel->bytes, size)->str, size);
}

void *parcel_take(Parcel *parcel, size_t size) {
    char *value = parcel->bytes->str + parcel->taken;
    parcel->taken += ROUND_UP(size, ALIGNMENT);
    return value;
}

char *parcel_take_text(Parcel *parcel) {
    return parcel_take(parcel, strlen(parcel->bytes->str + parcel->taken) + 1);
}
