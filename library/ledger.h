// A record of the blocks that the library's code has allocated, so that work which runs out of memory halfway can be
// dropped without a leak. The linker sends that code's malloc and free here (library.mk).
#pragma once
#include <stdbool.h>

// Starts as {0}.
typedef struct {
    void *blocks; // a tsearch tree
    bool starved; // an allocation has failed since ledger_use
    bool emptied; // by ledger_free_blocks; its owner clears this
} Ledger;

// This thread's allocations go on that ledger, or on none for NULL.
void ledger_use(Ledger *ledger);

void ledger_free_blocks(Ledger *ledger);
void ledger_forget(Ledger *ledger); // leaves the blocks to their owners
