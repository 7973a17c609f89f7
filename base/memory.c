#include "base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static void *obtained(void *memory) {
    if (!memory) {
        fputs("espalier: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *prefer_huge_pages(void *block, size_t size) {
    size_t lead = -(uintptr_t)block % HUGE_PAGE;
    if (block && size >= lead + HUGE_PAGE)
        madvise((char *)block + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void *allocate(size_t count, size_t size) {
    return prefer_huge_pages(obtained(calloc(count ? count : 1, size)), count * size);
}

void *duplicate(const void *items, size_t count, size_t size) {
    void *copy = allocate(count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

// The capacity is the count rounded up to a power of two, so it need not be stored.
void *make_room(void *items, size_t count, size_t size) {
    return count & (count - 1) ? items : obtained(reallocarray(items, count ? 2 * count : 1, size));
}
