// Who may write to a run's folder, and what may be removed from it.
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "train/run.h"
#include "train/run_data.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define INPUTS_MARK "# The run began "

enum { LOCK_TRIES = 10, LOCK_PAUSE_MICROSECONDS = 50000, MOST_STARTING_BYTES = 1 << 20 };

static const char *const own_outputs[] = {RECIPE_FILE,  SPLIT_FILE,   ANCHORS_FILE, LATENCY_FILE,
                                          READING_FILE, SKIPPED_FILE, NULL};

bool run_is_starting(const char *folder) {
    return folder_has_file(folder, STARTING_FILE);
}

// Refuses a file that exists, or with `clear` removes it.
static bool claim_file(const char *folder, const char *name, bool clear, Error *error) {
    char *path = path_join(folder, name);
    char *partial = text_format("%s" PARTIAL_SUFFIX, path);
    bool ok = clear ? file_remove(path, error) && file_remove(partial, error)
                    : !file_exists(path) ||
                          FAIL(error, "%s: already exists; choose another --out, or add --resume or --overwrite", path);
    free(partial);
    free(path);
    return ok;
}

// The models of single epochs, which lie beside a checkpoint.
static bool claim_epochs(const char *run_folder, const char *checkpoint, bool clear, Error *error) {
    char *path = path_join(run_folder, checkpoint), *folder = path_folder(path);
    DIR *listing = opendir(folder);
    bool ok = true;
    for (const struct dirent *entry; ok && listing && (entry = readdir(listing));)
        ok = fnmatch(EPOCH_FILE_PATTERN "?(" PARTIAL_SUFFIX ")", entry->d_name, FNM_EXTMATCH) ||
             claim_file(folder, entry->d_name, clear, error);
    if (listing)
        closedir(listing);
    free(folder);
    free(path);
    return ok;
}

static bool claim_files(const char *folder, const char *const *names, bool clear, Error *error) {
    for (; *names; names++)
        if (!claim_file(folder, *names, clear, error) ||
            (text_ends_with(*names, LAST_FILE) && !claim_epochs(folder, *names, clear, error)))
            return false;
    return true;
}

bool run_claim(const RunRequest *request, bool clear, Error *error) {
    return claim_files(request->folder, request->outputs, clear, error) &&
           claim_files(request->folder, own_outputs, clear, error);
}

bool run_read_recipe(const RunRequest *request, Recipe *recipe, Error *error) {
    char *checkpoint = path_join(request->folder, request->outputs[0]), *path = path_join(request->folder, RECIPE_FILE);
    bool ok = file_exists(checkpoint) ? recipe_read_printed(recipe, path, error)
                                      : FAIL(error, "%s: is missing, so there is nothing to resume", checkpoint);
    free(checkpoint);
    free(path);
    return ok;
}

static void print_path(GString *text, const char *option, const char *path) {
    if (!path)
        return;
    char *whole = g_canonicalize_filename(path, NULL), *shown = g_filename_display_name(whole);
    g_string_append_printf(text, " %s %s", option, g_strdelimit(shown, "\r\n", '?'));
    g_free(shown);
    g_free(whole);
}

// The options that decide what is trained, and that no recipe holds. Freed with g_free.
static char *print_inputs(const RunRequest *request) {
    GString *text = g_string_new(request->weights ? "from" : "from scratch");
    print_path(text, "the weights", request->weights);
    print_path(text, "with --teacher", request->teacher);
    print_path(text, "with --latency", request->latency);
    if (request->width != 0)
        g_string_append_printf(text, " with --width %g", request->width);
    if (request->reading.labelled_on != LABELLED_ON_AUTO)
        g_string_append_printf(text, " with --labelled-on %s", labelled_on_names[request->reading.labelled_on]);
    return g_string_free(text, false);
}

// Without a checkpoint to stand for them, an option that was left out would train something else.
static bool check_inputs(const char *path, const char *inputs, Error *error) {
    char *text = file_read_text(path, MOST_STARTING_BYTES, error), *rest = text;
    if (!text)
        return false;
    const char *line = text_next_line(&rest);
    bool ok = !line || !text_starts_with(line, INPUTS_MARK) || strcmp(line + strlen(INPUTS_MARK), inputs) == 0 ||
              FAIL(error,
                   "%s: the run has no checkpoint yet, so repeat its whole command, or start another with --overwrite; "
                   "it began %s, and this command would begin %s",
                   path, line + strlen(INPUTS_MARK), inputs);
    free(text);
    return ok;
}

bool run_recall(RunRequest *request, Error *error) {
    bool starting = run_is_starting(request->folder);
    if (!starting && (folder_has_file(request->folder, request->outputs[0]) || !run_claim(request, false, error)))
        return run_read_recipe(request, &request->recipe, error);
    request->resume = false;
    char *path = path_join(request->folder, STARTING_FILE), *inputs = print_inputs(request);
    bool ok = !starting || (recipe_read_printed(&request->recipe, path, error) && check_inputs(path, inputs, error));
    // A run that was killed while it read its data has left no trace, and looks like a mistyped folder.
    if (!starting)
        log_warning("%s: holds no run to resume, so a new one begins %s, with only the options given here; if you "
                    "meant another --out, press Ctrl-C",
                    request->folder, inputs);
    else if (ok)
        log_warning("%s: holds no checkpoint yet, so the run begins again %s", request->folder, inputs);
    g_free(inputs);
    free(path);
    return ok;
}

// A file that merely has the name is no licence to remove anything.
static bool may_replace(const RunRequest *request) {
    char *path = path_join(request->folder, STARTING_FILE);
    Recipe recipe = recipe_defaults();
    Error ignored;
    bool may = request->overwrite || (file_exists(path) && recipe_read_printed(&recipe, path, &ignored));
    free(path);
    return may;
}

static bool check_vacant(const RunRequest *request, Error *error) {
    return may_replace(request) ||
           (run_claim(request, false, error) && claim_file(request->folder, STARTING_FILE, false, error));
}

static bool is_output(const char *real, const char *folder, const char *name) {
    char *path = path_join(folder, name), *parent = path_folder(path), *epoch = path_join(parent, path_name(real));
    bool beside = text_ends_with(name, LAST_FILE) && fnmatch(EPOCH_FILE_PATTERN, path_name(real), FNM_EXTMATCH) == 0;
    char *output = realpath(beside ? epoch : path, NULL);
    bool same = output && strcmp(output, real) == 0;
    free(output);
    free(epoch);
    free(parent);
    free(path);
    return same;
}

// The old run goes before the new one has a result, so a failure would leave neither.
static bool check_spared(const RunRequest *request, const char *input, Error *error) {
    char *real = input ? realpath(input, NULL) : NULL;
    bool doomed = false;
    for (const char *const *name = request->outputs; real && *name; name++)
        doomed |= is_output(real, request->folder, *name);
    free(real);
    return !doomed || FAIL(error, "%s: is both an input and an output of this run; choose another --out", input);
}

bool run_check_folder(const RunRequest *request, Error *error) {
    return request->resume ||
           (check_spared(request, request->weights, error) && check_spared(request, request->teacher, error) &&
            check_spared(request, request->cfg, error) && check_vacant(request, error));
}

// A run that has just been killed takes a moment to let go. A file system without locks is no reason to stop.
static bool take_lock(int folder) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    return false;
}

bool run_lock(Run *run, Error *error) {
    if (run->lock > 0)
        return true;
    if (!folder_create(run->folder, error))
        return false;
    run->workshop.starting_path = path_join(run->folder, STARTING_FILE);
    run->lock = open(run->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (run->lock < 0)
        return FAIL(error, "%s: %s", run->folder, strerror(errno));
    return take_lock(run->lock) ||
           FAIL(error, "%s: another run is writing to this folder; wait for it, or choose another --out", run->folder);
}

bool run_write_text(const Run *run, const char *name, const char *text, Error *error) {
    char *path = path_join(run->folder, name);
    bool ok = file_write(path, text, strlen(text), error);
    free(path);
    return ok;
}

bool run_clear(Run *run, const RunRequest *request, const char *recipe, Error *error) {
    char *inputs = print_inputs(request), *text = text_format(INPUTS_MARK "%s\n%s", inputs, recipe);
    run->is_taken =
        run_lock(run, error) && check_vacant(request, error) && run_write_text(run, STARTING_FILE, text, error);
    free(text);
    g_free(inputs);
    return run->is_taken && file_sync(run->folder, error) && run_claim(request, true, error);
}
