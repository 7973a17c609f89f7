#include "jobs/photos/files.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/dataset.h"
#include "data/table.h"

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
    Table checked = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        char *path = path_join(base, paths[i]), *folder = path_folder(path);
        ok = table_add(&checked, folder, i) != i || folder_check_outside_data(folder, error);
        free(folder);
        free(path);
    }
    table_free(&checked);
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
    for (int i = 0; i < count; i++)
        if (folder_exists(arguments[i]) ? !add_folder(files, arguments[i], error)
                                        : !add_argument(files, arguments[i], i == count - 1, error))
            return false;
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
}
