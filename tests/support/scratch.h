// Temporary files, and the program itself, for tests.
#pragma once
#include <stddef.h>

// These create the file's folders too.
void put_bytes(const char *path, const void *bytes, size_t size);
void put_text(const char *path, const char *text);

// A path in a folder that is removed when the test program ends. It stays valid until then.
const char *scratch_path(const char *name);
const char *scratch_text(const char *name, const char *text); // writes the file too

// Valid until the next run.
typedef struct {
    int status; // -1 if a signal ended it
    const char *out, *err;
} Outcome;

const char *program_path(void); // $ESPALIER, or else build/espalier

// Runs it, without a shell.
Outcome run_program(const char *const *arguments);
#define RUN_ESPALIER(...) run_program((const char *const[]){__VA_ARGS__, NULL})

Outcome run_other(const char *program, const char *const *arguments); // looks in PATH for a bare name
#define RUN_COMMAND(program, ...) run_other(program, (const char *const[]){__VA_ARGS__, NULL})

// Needs cmocka.h and string.h.
#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        if (!strstr(text, part))                                                                                       \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                                               \
    } while (0)
