#include "library/ledger.h"

#include <search.h>
#include <stddef.h>
#include <stdint.h>

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_reallocarray(void *block, size_t count, size_t size) __asm__("__real_reallocarray");
void real_free(void *block) __asm__("__real_free");

void *ledger_malloc(size_t size) __asm__("__wrap_malloc");
void *ledger_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *ledger_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void *ledger_reallocarray(void *block, size_t count, size_t size) __asm__("__wrap_reallocarray");
void ledger_free(void *block) __asm__("__wrap_free");

static _Thread_local Ledger *current;

void ledger_use(Ledger *ledger) {
    current = ledger;
    if (ledger)
        ledger->starved = false;
}

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

// A block for whose entry there is no memory goes unrecorded, which at worst leaks it.
static void *entered(void *block) {
    if (current && block)
        tsearch(block, &current->blocks, compare_addresses);
    else if (current)
        current->starved = true;
    return block;
}

static void strike_out(const void *block) {
    if (current && block)
        tdelete(block, &current->blocks, compare_addresses);
}

void *ledger_malloc(size_t size) {
    return entered(real_malloc(size));
}

void *ledger_calloc(size_t count, size_t size) {
    return entered(real_calloc(count, size));
}

void *ledger_reallocarray(void *block, size_t count, size_t size) {
    void *moved = real_reallocarray(block, count, size);
    if (moved || !count || !size)
        strike_out(block);
    return entered(moved);
}

void *ledger_realloc(void *block, size_t size) {
    return ledger_reallocarray(block, 1, size);
}

void ledger_free(void *block) {
    strike_out(block);
    real_free(block);
}

void ledger_free_blocks(Ledger *ledger) {
    tdestroy(ledger->blocks, real_free);
    ledger->blocks = NULL;
    ledger->emptied = true;
}

static void leave_alone(void *block) {
    (void)block;
}

void ledger_forget(Ledger *ledger) {
    tdestroy(ledger->blocks, leave_alone);
    ledger->blocks = NULL;
}
