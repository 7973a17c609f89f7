// Values that one process of a team sends to the others in one piece. All run the same program, so structs go as they
// are. A parcel starts zeroed, and its owner frees the bytes.
#pragma once
#include "base/team.h"

typedef struct {
    char *bytes;
    size_t size, room, taken;
} Parcel;

void parcel_put(Parcel *parcel, const void *value, size_t size);
void parcel_put_text(Parcel *parcel, const char *text);

// Every process calls it: `from` with its full parcel, and the others with an empty one, which is filled.
void parcel_broadcast(Team *team, int from, Parcel *parcel);

// In the order of putting. The results point into the parcel.
void *parcel_take(Parcel *parcel, size_t size);
char *parcel_take_text(Parcel *parcel);
#define PARCEL_TAKE(parcel, type, count) ((type *)parcel_take(parcel, (count) * sizeof(type)))
