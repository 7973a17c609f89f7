// The images and videos that a command was given.
#pragma once
#include "base/error.h"
#include "data/video.h"

typedef struct {
    char **paths; // in the arguments' order; a folder's files, at any depth, are sorted by name
    char **stems; // without extension, and from below the folder that was given
    VideoKind *kinds;
    int count;
    const char *address; // of a stream, which can only be the last input; its path is this without the password
    const char *out;
    bool takes_videos;
} PhotoFiles;

// `out` is the folder for results, or NULL. It is not searched, and must not be one of the arguments or lie in a data
// set. A path that is not a folder is listed even if it is missing, so that it fails in its turn.
bool photo_files_list(PhotoFiles *files, char *const *arguments, int count, const char *out, Error *error);

// That takes still images only, and this videos, cameras and streams too. The arguments must outlive the list.
bool photo_files_list_with_videos(PhotoFiles *files, char *const *arguments, int count, const char *out, Error *error);

// Takes the inputs for which `dropped` is set off the list.
void photo_files_drop(PhotoFiles *files, const bool *dropped);

void photo_files_free(PhotoFiles *files); // also after a failure
