#include "cli/ledger.h"

#include "base/files.h"
#include "base/log.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    char text[80]; // empty if there is no such file
} Stamp;

// Editing, replacing or renaming a file changes its stamp.
static Stamp stamp_of(const char *path) {
    Stamp stamp = {0};
    struct stat status;
    if (lstat(path, &status) == 0)
        snprintf(stamp.text, sizeof stamp.text, "%jx:%jx:%jx.%lx", (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
                 (uintmax_t)status.st_ctim.tv_sec, (unsigned long)status.st_ctim.tv_nsec);
    return stamp;
}

Ledger ledger_open(const char *folder) {
    Ledger ledger = {path_join(folder, ".espalier-results"), json_object(), json_array()};
    json_object_update_new(ledger.stamps, json_load_file(ledger.path, 0, NULL));
    return ledger;
}

bool ledger_allows(const Ledger *ledger, const char *path) {
    Stamp stamp = stamp_of(path);
    return !stamp.text[0] || json_object_get(ledger->stamps, stamp.text);
}

void ledger_claim(Ledger *ledger, const char *path) {
    json_object_del(ledger->stamps, stamp_of(path).text);
    json_array_append_new(ledger->claims, json_string_nocheck(path));
}

void ledger_close(Ledger *ledger) {
    for (size_t i = 0; i < json_array_size(ledger->claims); i++) {
        Stamp stamp = stamp_of(json_string_value(json_array_get(ledger->claims, i)));
        if (stamp.text[0])
            json_object_set_new(ledger->stamps, stamp.text, json_true());
    }
    char *text = json_array_size(ledger->claims) ? json_dumps(ledger->stamps, JSON_COMPACT) : NULL;
    Error error;
    if (text && !file_write(ledger->path, text, strlen(text), &error))
        log_warning("%s", error.message);
    free(text);
    free(ledger->path);
    json_decref(ledger->stamps);
    json_decref(ledger->claims);
}
