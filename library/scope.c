#include "library/scope.h"

#include "base/log.h"
#include "base/memory.h"
#include "nn/backend/cpu/cpu.h"

#include <fenv.h>
#include <locale.h>
#include <omp.h>
#include <setjmp.h>
#include <string.h>

static _Thread_local Error last_error;
static _Thread_local jmp_buf *way_out;
static _Thread_local fenv_t hosts_mode;

int scope_all_cores(void) {
    return cpu_core_count();
}

Error *scope_error(void) {
    return &last_error;
}

const char *espalier_error(void) {
    return last_error.message;
}

void real_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) __asm__("__real_GOMP_parallel");
void scope_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) __asm__("__wrap_GOMP_parallel");

// Every parallel region starts here (library.mk). libgomp keeps a team of several threads for the next region, but
// allocates a team of one each time, and a lone thread needs none.
void scope_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    if (!threads && omp_get_max_threads() == 1 && omp_get_level() == 0)
        body(data);
    else
        real_parallel(body, data, threads, flags);
}

// The host's own parallel regions run on these same threads.
static void set_default_modes(void) {
#pragma omp parallel
    {
        fegetenv(&hosts_mode);
        fesetenv(FE_DFL_ENV);
    }
}

static void restore_modes(void) {
#pragma omp parallel
    fesetenv(&hosts_mode);
}

static void escape(void) {
    longjmp(*way_out, 1);
}

static espalier_status attempt(Ledger *ledger, espalier_status (*task)(void *context), void *context) {
    jmp_buf start;
    way_out = &start;
    if (setjmp(start)) {
        way_out = NULL;
        ledger_free_blocks(ledger);
        return ESPALIER_ERROR_MEMORY;
    }
    espalier_status status = task(context);
    way_out = NULL;
    return status && ledger && ledger->starved ? ESPALIER_ERROR_MEMORY : status;
}

espalier_status scope_run(const Scope *scope, espalier_status (*task)(void *context), void *context) {
    int hosts_threads = omp_get_max_threads(), hosts_dynamic = omp_get_dynamic();
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), hosts_locale = uselocale(plain);
    omp_set_num_threads(scope->threads);
    omp_set_dynamic(0);
    set_default_modes();
    log_set_listener(scope->log ? scope->log : log_ignore, scope->log_context);
    memory_set_escape(escape);
    ledger_use(scope->ledger);

    espalier_status status = attempt(scope->ledger, task, context);
    if (status == ESPALIER_ERROR_MEMORY)
        error_set(&last_error, "out of memory; free some, or use a smaller model or size");

    ledger_use(NULL);
    memory_set_escape(NULL);
    log_set_listener(NULL, NULL);
    restore_modes();
    omp_set_dynamic(hosts_dynamic);
    omp_set_num_threads(hosts_threads);
    uselocale(hosts_locale);
    freelocale(plain);
    return status;
}

void options_give(void *theirs, size_t their_size, const void *defaults, size_t size) {
    if (!theirs || their_size < sizeof their_size)
        return;
    memset(theirs, 0, their_size);
    memcpy(theirs, defaults, LESSER(size, their_size));
    memcpy(theirs, &their_size, sizeof their_size);
}

espalier_status options_take(void *defaults, size_t size, const void *theirs) {
    enum { LARGEST = 4096 };
    if (!theirs)
        return ESPALIER_OK;
    size_t their_size = *(const size_t *)theirs;
    if (their_size <= sizeof their_size || their_size > LARGEST || their_size % sizeof(int))
        return REFUSE("the options' struct_size is %zu; fill them with espalier_default_*options(&options, sizeof "
                      "options) first",
                      their_size);
    for (size_t i = size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return REFUSE("the options set something that libespalier " ESPALIER_VERSION " lacks; update the library");
    memcpy(defaults, theirs, LESSER(size, their_size));
    return ESPALIER_OK;
}
