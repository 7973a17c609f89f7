// Values that one process of a team sends to the others in one piece. All run the same program, so structs go as they
// are. A parcel starts zeroed, and is freed by parcel_free.
#pragma once
#include "base/team.h"

#include <glib.h>

typedef struct {
    GString *bytes;
    size_t taken;
} Parcel;

void parcel_free(Parcel *parcel);

void parcel_put(Parcel *parcel, const void *value, size_t size);
void parcel_put_text(Parcel *parcel, const char *text);

// Every process calls it: `from` with its full parcel, and the others with an empty one, which is filled.
void parcel_broadcast(Team *team, int from, Parcel *parcel);

// In the order of putting. The results point into the parcel.
void *parcel_take(Parcel *parcel, size_t size);
char *parcel_take_text(Parcel *parcel);
#define PARCEL_TAKE(parcel, type, count) ((type *)parcel_take(parcel, (count) * sizeof(type)))
