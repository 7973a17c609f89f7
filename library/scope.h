// Runs the core as a guest in somebody's program: in the C locale and the default floating-point mode, on its own
// number of threads, without printing or aborting, and with all of that put back afterwards.
#pragma once
#include "base/error.h"
#include "include/espalier.h"
#include "library/ledger.h"

typedef struct {
    int threads;
    void (*log)(const char *line, void *context); // or NULL
    void *log_context;
    Ledger *ledger; // NULL only for a task that allocates nothing
} Scope;

// If memory runs out the task may be left halfway, and then every block on the ledger is freed.
espalier_status scope_run(const Scope *scope, espalier_status (*task)(void *context), void *context);

int scope_all_cores(void); // those that this process may use

Error *scope_error(void); // this thread's, which espalier_error shows

#define REFUSE(...) (error_set(scope_error(), __VA_ARGS__), ESPALIER_ERROR_ARGUMENT)

// Options start with their size, which may be that of an older or a newer header.
void options_give(void *theirs, size_t their_size, const void *defaults, size_t size);
espalier_status options_take(void *defaults, size_t size, const void *theirs); // NULL leaves the defaults
