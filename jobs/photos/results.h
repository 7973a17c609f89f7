// Safe names for the files that are made from photos. Only the untouched results of earlier runs may be replaced.
#pragma once
#include "jobs/photos/files.h"

typedef struct ResultFolder ResultFolder;

// The list's `out`. The inputs that are on the list now are never replaced.
ResultFolder *result_folder_open(const PhotoFiles *files);

// "OUT/STEM-LABEL.EXTENSION", in a folder that exists; the same name with .npy or .svg may be written too. It is
// numbered if it would be an input or a file of the user's, or was given out before with any extension. The caller
// frees it.
char *result_folder_path(ResultFolder *results, const char *stem, const char *label, const char *extension,
                         Error *error);

// Records what was written, in a hidden file. If that fails, or the run is killed, those files merely count as the
// user's.
void result_folder_close(ResultFolder *results);
