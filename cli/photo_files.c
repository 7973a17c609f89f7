#include "cli/photo_files.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/dataset.h"

#include <ctype.h>
#include <errno.h>
#include <fts.h>
#include <string.h>

static bool is_out(const PhotoFiles *files, const char *folder) {
    return files->out && strcmp(file_identity(files->out).text, file_identity(folder).text) == 0;
}

// Takes the stem.
static void add_input(PhotoFiles *files, const char *path, char *stem, VideoKind kind) {
    int stem_count = files->count, kind_count = files->count;
    APPEND(files->stems, stem_count, stem);
    APPEND(files->kinds, kind_count, kind);
    APPEND(files->paths, files->count, kind == VIDEO_STREAM ? video_shown_name(path) : text_copy(path));
    FileIdentity identity = files->out ? file_identity(path) : (FileIdentity){0};
    if (identity.text[0])
        json_object_set_new(files->inputs, identity.text, json_true());
}

static void consider_file(PhotoFiles *files, const char *path, const char *below) {
    bool image = image_is_named(path) || image_awaits_conversion(path);
    if (!image && !(files->takes_videos && video_kind(path) == VIDEO_FILE))
        return;
    char *folder = path_folder(below), *stem = path_stem(below);
    add_input(files, path, path_join(folder, stem), image ? VIDEO_NONE : VIDEO_FILE);
    free(stem);
    free(folder);
}

static bool add_argument(PhotoFiles *files, const char *argument, bool last, Error *error) {
    VideoKind kind = video_kind(argument);
    add_input(files, argument, video_stem(argument), kind);
    const char *name = files->paths[files->count - 1];
    if (kind == VIDEO_STREAM)
        files->address = argument;
    if (kind != VIDEO_NONE && !files->takes_videos)
        return FAIL(error,
                    "%s: is a video, and this command takes still images; save the frames that matter, as with "
                    "'ffmpeg -ss SECONDS -i VIDEO -frames:v 1 frame.png'",
                    name);
    return last || !video_is_live(kind) ||
           FAIL(error,
                "%s: is live, so the inputs after it would never be reached; give each live source a command "
                "of its own",
                name);
}

static int compare_entries(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// Fails if any of the files, whose paths start from `base`, is in a data set.
static bool check_folders(const char *base, char *const *paths, int count, Error *error) {
    json_t *checked = json_object();
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        char *path = path_join(base, paths[i]), *folder = path_folder(path);
        ok = json_object_get(checked, folder) || folder_check_outside_data(folder, error);
        json_object_set_new_nocheck(checked, folder, json_true());
        free(folder);
        free(path);
    }
    json_decref(checked);
    return ok;
}

// A folder that was given is a data set if any of its images, from `first` on, are labelled.
static bool check_given_folder(const PhotoFiles *files, char *folder, int first, Error *error) {
    Error ignored;
    return !files->out || dataset_check_output(&(Dataset){.root = folder}, files->out, error) ||
           check_folders(".", files->paths + first, files->count - first, &ignored);
}

static bool add_folder(PhotoFiles *files, char *folder, Error *error) {
    if (is_out(files, folder))
        return FAIL(error, "%s: holds the images; give --out another folder", files->out);
    char *roots[] = {folder, NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL, compare_entries);
    if (!walk)
        return FAIL(error, "%s: %s", folder, strerror(errno));
    int before = files->count;
    bool ok = true;
    for (FTSENT *entry; ok && (entry = fts_read(walk));) {
        bool hidden = entry->fts_level > 0 && entry->fts_name[0] == '.';
        bool file = entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE || entry->fts_info == FTS_NS;
        const char *below = entry->fts_path + strlen(folder);
        if (hidden || (entry->fts_info == FTS_D && is_out(files, entry->fts_path)))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
            ok = FAIL(error, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (file)
            consider_file(files, entry->fts_path, below + strspn(below, "/"));
    }
    fts_close(walk);
    return ok &&
           (files->count > before ||
            FAIL(error, "%s: holds no images%s", folder, files->takes_videos ? " or videos" : "")) &&
           check_given_folder(files, folder, before, error);
}

// Sub-folders are mirrored, so each of them could be a data set.
static bool check_out(const PhotoFiles *files, Error *error) {
    if (file_exists(files->out))
        return FAIL(error, "%s: is a file; --out takes a folder", files->out);
    return check_folders(files->out, files->stems, files->count, error);
}

static bool list_inputs(PhotoFiles *files, char *const *arguments, int count, Error *error) {
    files->inputs = json_object();
    files->outputs = json_object();
    for (int i = 0; i < count; i++)
        if (folder_exists(arguments[i]) ? !add_folder(files, arguments[i], error)
                                        : !add_argument(files, arguments[i], i == count - 1, error))
            return false;
    if (files->out)
        files->ledger = ledger_open(files->out);
    return !files->out || check_out(files, error);
}

bool photo_files_list(PhotoFiles *files, char *const *arguments, int count, const char *out, Error *error) {
    *files = (PhotoFiles){.out = out};
    return list_inputs(files, arguments, count, error);
}

bool photo_files_list_with_videos(PhotoFiles *files, char *const *arguments, int count, const char *out, Error *error) {
    *files = (PhotoFiles){.out = out, .takes_videos = true};
    return list_inputs(files, arguments, count, error);
}

void photo_files_drop(PhotoFiles *files, const bool *dropped) {
    int kept = 0;
    for (int i = 0; i < files->count; i++) {
        if (dropped[i]) {
            free(files->paths[i]);
            free(files->stems[i]);
            continue;
        }
        files->paths[kept] = files->paths[i];
        files->stems[kept] = files->stems[i];
        files->kinds[kept++] = files->kinds[i];
    }
    files->count = kept;
}

void photo_files_free(PhotoFiles *files) {
    for (int i = 0; i < files->count; i++) {
        free(files->paths[i]);
        free(files->stems[i]);
    }
    free(files->paths);
    free(files->stems);
    free(files->kinds);
    json_decref(files->inputs);
    json_decref(files->outputs);
    ledger_close(&files->ledger);
}

// Counts the requests for a name, and returns how many came before. Case is ignored, as memory cards ignore it.
static int request_name(PhotoFiles *files, const char *name) {
    char *key = text_copy(name);
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    int before = (int)json_integer_value(json_object_get(files->outputs, key));
    json_object_set_new_nocheck(files->outputs, key, json_integer(before + 1));
    free(key);
    return before;
}

static bool claim(PhotoFiles *files, const char *name, const char *path) {
    char *array = text_format("%s.npy", name), *drawing = text_format("%s.svg", name);
    const char *paths[] = {path, array, drawing};
    bool allowed = !json_object_get(files->inputs, file_identity(path).text);
    for (int i = 0; i < COUNT_OF(paths); i++)
        allowed = allowed && ledger_allows(&files->ledger, paths[i]);
    for (int i = 0; allowed && i < COUNT_OF(paths); i++)
        ledger_claim(&files->ledger, paths[i]);
    free(array);
    free(drawing);
    return allowed;
}

static char *unused_path(PhotoFiles *files, const char *wanted, const char *extension) {
    for (;;) {
        int before = request_name(files, wanted);
        char *name = before ? text_format("%s-%d", wanted, before + 1) : text_copy(wanted);
        char *path = text_format("%s.%s", name, extension);
        bool unused = (!before || !request_name(files, name)) && claim(files, name, path);
        free(name);
        if (unused)
            return path;
        free(path);
    }
}

char *photo_files_output(PhotoFiles *files, int index, const char *label, const char *extension, Error *error) {
    char *name = text_format("%s-%s", files->stems[index], label);
    // A label may hold a class's name, which may hold anything.
    for (char *letter = name + strlen(files->stems[index]); *letter; letter++)
        if (!(*letter & 0x80) && !isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    char *wanted = path_join(files->out, name), *folder = path_folder(wanted);
    char *path = folder_create(folder, error) ? unused_path(files, wanted, extension) : NULL;
    free(folder);
    free(wanted);
    free(name);
    return path;
}
