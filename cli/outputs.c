#include "cli/outputs.h"

#include "base/files.h"
#include "base/text.h"
#include "nn/formats/darknet_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool output_darknet_prepare(const Model *model, const char *path, bool overwrite, const Dataset *dataset,
                            Error *error) {
    char *cfg = darknet_companion(path, ".cfg"), *names = darknet_companion(path, ".names");
    bool ok = darknet_check_writable(model, path, error) && output_file_prepare(path, overwrite, dataset, error) &&
              output_file_prepare(cfg, overwrite, dataset, error) &&
              output_file_prepare(names, overwrite, dataset, error);
    free(cfg);
    free(names);
    return ok;
}

bool output_file_prepare(const char *path, bool overwrite, const Dataset *dataset, Error *error) {
    if (folder_exists(path) || text_ends_with(path, "/"))
        return FAIL(error, "%s: is a folder; give a file's name", path);
    if (dataset && !dataset_check_output(dataset, path, error))
        return false;
    if (!overwrite && file_exists(path))
        return FAIL(error, "%s: exists; choose another name, or pass --overwrite", path);
    char *folder = path_folder(path);
    bool ok = folder_create(folder, error) &&
              (access(folder, W_OK) == 0 || FAIL(error, "%s: cannot be written: %s", path, strerror(errno)));
    free(folder);
    return ok;
}
