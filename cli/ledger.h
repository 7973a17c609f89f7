// Which files in a folder are results of earlier runs, untouched since. Only those may be replaced.
#pragma once
#include <jansson.h>
#include <stdbool.h>

typedef struct {
    char *path;     // of a hidden file in the folder
    json_t *stamps; // a set
    json_t *claims; // the paths that this run may have written
} Ledger;

Ledger ledger_open(const char *folder);

// Whether the path is free, or holds such a result.
bool ledger_allows(const Ledger *ledger, const char *path);

// Announces that an allowed path may be written.
void ledger_claim(Ledger *ledger, const char *path);

// Records what was written. If that fails, or the run is killed, those files merely count as the user's.
void ledger_close(Ledger *ledger); // a zeroed one too
