#include "jobs/photos/depth.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/depth.h"
#include "data/table.h"

#include <ctype.h>
#include <string.h>

// As cameras' own tools name a pair: row1_Color and row1_Depth. NULL if the name has no such word.
static char *swap_word(const char *stem) {
    static const char *const words[] = {"color", "colour", "rgb"};
    for (int i = 0; i < COUNT_OF(words); i++) {
        const char *place = strcasestr(path_name(stem), words[i]);
        if (place)
            return text_format("%.*s%cepth%s.png", (int)(place - stem), stem,
                               isupper((unsigned char)*place) ? 'D' : 'd', place + strlen(words[i]));
    }
    return NULL;
}

static char *find_partner(const char *folder, const char *photo, const char *stem) {
    char *names[] = {swap_word(stem), text_format("%s_depth.png", stem), text_format("%s.png", stem)}, *found = NULL;
    for (int i = 0; i < COUNT_OF(names); i++) {
        char *path = !found && names[i] ? path_join(folder, names[i]) : NULL;
        if (path && file_exists(path) && strcmp(file_identity(path).text, file_identity(photo).text) != 0)
            found = path;
        else
            free(path);
        free(names[i]);
    }
    return found;
}

// Both pictures of a pair often lie in one folder.
static void drop_depth_pictures(const char *folder, PhotoFiles *files) {
    Table partners = {0};
    for (int i = 0; i < files->count; i++) {
        char *partner = find_partner(folder, files->paths[i], files->stems[i]);
        if (partner)
            table_add(&partners, file_identity(partner).text, i);
        free(partner);
    }
    bool *dropped = NEW(bool, files->count);
    for (int i = 0; i < files->count; i++)
        dropped[i] = table_find(&partners, file_identity(files->paths[i]).text) >= 0;
    photo_files_drop(files, dropped);
    free(dropped);
    table_free(&partners);
}

static bool pair_folder(DepthJob *job, PhotoFiles *files, Error *error) {
    drop_depth_pictures(job->given, files);
    Table takers = {0};
    bool ok = true;
    for (int i = 0; ok && i < files->count; i++) {
        job->paths[i] = find_partner(job->given, files->paths[i], files->stems[i]);
        const char *first = files->paths[job->paths[i] ? table_add(&takers, job->paths[i], i) : i];
        if (strcmp(file_identity(first).text, file_identity(files->paths[i]).text) != 0)
            ok = FAIL(error, "%s: could be the depth of %s or of %s; give only one of them", job->paths[i], first,
                      files->paths[i]);
    }
    table_free(&takers);
    return ok;
}

bool depth_open(DepthJob *job, PhotoFiles *files, Error *error) {
    if (!job->given)
        return true;
    for (int i = 0; i < files->count; i++)
        if (files->kinds[i] != VIDEO_NONE)
            return FAIL(error,
                        "%s: is a video, and --depth is for still photos; save pairs of frames, or use the library",
                        files->paths[i]);
    job->paths = NEW(char *, files->count);
    job->path_count = files->count;
    if (folder_exists(job->given))
        return pair_folder(job, files, error);
    if (!file_exists(job->given))
        return FAIL(error, "%s: there is no such file or folder; --depth takes one", job->given);
    if (files->count > 1)
        return FAIL(error, "%s: is the depth of one photo, not of %d; give --depth a folder", job->given, files->count);
    job->paths[0] = text_copy(job->given);
    return true;
}

void depth_close(DepthJob *job) {
    for (int i = 0; i < job->path_count; i++)
        free(job->paths[i]);
    free(job->paths);
}

static bool read_aligned(const DepthJob *job, const char *photo, const char *path, DepthImage *depth, Error *error) {
    ImageHeader header;
    if (!image_inspect(photo, false, &header, error))
        return false;
    if (header.orientation != 1)
        return FAIL(error,
                    "%s: has been turned (EXIF orientation %d), so it cannot be aligned with its depth; give the "
                    "colour frame as the camera took it",
                    photo, header.orientation);
    if (!depth_read(path, depth, error))
        return false;
    if (depth->width != header.width || depth->height != header.height)
        return FAIL(error, "%s: is %d x %d, but %s is %d x %d; align the depth to the colour frame before saving it",
                    path, depth->width, depth->height, photo, header.width, header.height);
    return photo_camera_check_size(&job->camera, photo, header.width, header.height, error);
}

Pick *depth_locate(const DepthJob *job, const PhotoFiles *files, int index, Detections found, Error *error) {
    const char *photo = files->paths[index], *stem = files->stems[index];
    if (!job->paths[index])
        return FAIL_NULL(error, "%s: has no depth picture in %s; name it %s.png or %s_depth.png", photo, job->given,
                         stem, stem);
    DepthImage depth = {0};
    Pick *picks = read_aligned(job, photo, job->paths[index], &depth, error) ? NEW(Pick, found.count) : NULL;
    DepthView view = {depth.values, depth.width, depth.height, depth.width * sizeof *depth.values, (float)job->scale};
    for (int i = 0; picks && i < found.count; i++)
        picks[i] = pick_locate(&view, &job->camera.intrinsics, found.items[i].box);
    free(depth.values);
    return picks;
}
