#include "base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static _Thread_local void (*thread_escape)(void);

void memory_set_escape(void (*escape)(void)) {
    thread_escape = escape;
}

void out_of_memory(void) {
    if (thread_escape)
        thread_escape();
    fputs("espalier: out of memory\n", stderr);
    abort();
}

static void *obtained(void *memory) {
    if (!memory)
        out_of_memory();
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

void *reusable_fit(Reusable *memory, size_t size) {
    if (!memory->bytes || size > memory->size) {
        free(memory->bytes);
        *memory = (Reusable){allocate(size, 1), size};
    }
    return memory->bytes;
}
