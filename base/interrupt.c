#include "base/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_int noted;
static struct sigaction int_before, term_before;

static void note(int number) {
    noted = number;
    signal(SIGPIPE, SIG_IGN); // the same Ctrl-C ends a `tee` that reads our output
}

// SIGTERM may come twice unasked, as from `timeout`.
void interrupt_defer(void) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART | SA_RESETHAND}, &int_before);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, &term_before);
}

void interrupt_allow(void) {
    sigaction(SIGINT, &int_before, NULL);
    sigaction(SIGTERM, &term_before, NULL);
}

bool interrupt_pending(void) {
    return noted != 0;
}

void interrupt_deliver(void) {
    if (noted)
        raise(noted);
}
