// Lets work that holds unsaved results finish in good order after Ctrl-C or SIGTERM.
#pragma once
#include <stdbool.h>

// Between these two, either signal is only noted. A second Ctrl-C still ends the program at once.
void interrupt_defer(void);
void interrupt_allow(void);

bool interrupt_pending(void);

// For main: ends the program by the noted signal, if any, so that a calling script stops too.
void interrupt_deliver(void);
