#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static void *obtained(void *memory) {
    if (!memory) {
        fputs("espalier: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate(size_t count, size_t size) {
    return obtained(calloc(count ? count : 1, size));
}

void *duplicate(const void *items, size_t count, size_t size) {
    void *copy = allocate(count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

// The capacity is the count rounded up to a power of two, so it need not be stored.
void *make_room(void *items, size_t count, size_t size) {
    return count & (count - 1) ? items : obtained(reallocarray(items, count ? 2 * count : 1, size));
}
