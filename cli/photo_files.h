// The images and videos that a command was given, and safe names for the files that it makes from them.
#pragma once
#include "base/error.h"
#include "cli/ledger.h"
#include "data/video.h"

typedef struct {
    char **paths; // in the arguments' order; a folder's files, at any depth, are sorted by name
    VideoKind *kinds;
    const char *address; // of a stream, which can only be the last input; its path is this without the password
    bool takes_videos;
    char **stems; // without extension, and from below the folder that was given
    int count;
    const char *out;
    json_t *inputs, *outputs; // sets: of the inputs' identities on disk, and of the names given out
    Ledger ledger;
} PhotoFiles;

// `out` is the folder for results, or NULL. It is not searched, and must not be one of the arguments or lie in a data
// set. A path that is not a folder is listed even if it is missing, so that it fails in its turn.
bool photo_files_list(PhotoFiles *files, char *const *arguments, int count, const char *out, Error *error);

// That takes still images only, and this videos, cameras and streams too. The arguments must outlive the list.
bool photo_files_list_with_videos(PhotoFiles *files, char *const *arguments, int count, const char *out, Error *error);

// Takes the inputs for which `dropped` is set off the list.
void photo_files_drop(PhotoFiles *files, const bool *dropped);

void photo_files_free(PhotoFiles *files); // also after a failure

// "OUT/STEM-LABEL.EXTENSION", in a folder that exists; the same name with .npy or .svg may be written too. It is
// numbered if it would be an input or a file of the user's, or was given out before with any extension. The caller
// frees it.
char *photo_files_output(PhotoFiles *files, int index, const char *label, const char *extension, Error *error);
