#pragma once
#include <stddef.h>
#include <stdlib.h>

// For sizes that have been checked against a limit: these call out_of_memory rather than return NULL.
// Buffers that a user can make too large (arenas, decoded images) use malloc and report an Error.
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull, malloc)); // zeroed
void *duplicate(const void *items, size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *make_room(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

// Aborts, unless this thread has an escape, which must not return. The library has one, so what it runs may not
// allocate inside a parallel region.
void out_of_memory(void) __attribute__((noreturn));
void memory_set_escape(void (*escape)(void)); // NULL for none

// Working memory that is kept from one frame to the next. It starts as {0}, and its owner frees the bytes.
typedef struct {
    void *bytes;
    size_t size;
} Reusable;

void *reusable_fit(Reusable *memory, size_t size) __attribute__((returns_nonnull)); // only grows; holds anything

// Returns the block, which may be NULL. Touching fresh memory in small pages costs several times what filling it does.
void *prefer_huge_pages(void *block, size_t size);

#define NEW(type, count) ((type *)allocate(count, sizeof(type)))

// Adds an item to an array that started as NULL and has only grown through APPEND.
#define APPEND(items, count, ...)                                                                                      \
    do {                                                                                                               \
        (items) = make_room(items, count, sizeof *(items));                                                            \
        (items)[count] = __VA_ARGS__;                                                                                  \
        (count)++;                                                                                                     \
    } while (0)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDE_UP(value, step) (((value) + (step)-1) / (step))
#define ROUND_UP(value, step) (DIVIDE_UP(value, step) * (step))
