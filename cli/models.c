#include "cli/models.h"

#include "base/files.h"
#include "base/text.h"
#include "nn/blocks/darknet.h"
#include "nn/formats/model_file.h"
#include "nn/graph/cfg_names.h"

#include <glib.h>
#include <string.h>

enum { COCO_CLASSES = 80 };

void width_option(Parser *parser, double *width) {
    option_number(parser, "width", width, 0.001, 4, "a cfg's width_multiple: n is 0.25, s is 0.5 (default: its own)");
}

static Model *open_cfg(const char *path, int class_count, double width, Error *error) {
    Cfg *cfg = model_read_cfg(path, width, error);
    if (!cfg)
        return NULL;
    int stated = COCO_CLASSES;
    bool ok = class_count || !cfg_is_darknet(cfg) || darknet_class_count(cfg, &stated, error);
    Model *model = ok ? model_build(cfg, class_count ? class_count : stated, NULL, error) : NULL;
    cfg_free(cfg);
    if (model)
        model_initialize(model, 0);
    return model;
}

// A bare word that is nothing at all is taken for a slip in a cfg's name.
static bool means_cfg(const char *path) {
    if (text_ends_with(path, ".cfg") || file_exists(path))
        return text_ends_with(path, ".cfg");
    char *found = cfg_locate(".", path);
    bool means = found || (!strpbrk(path, "./") && !folder_exists(path));
    free(found);
    return means;
}

Model *open_model_or_cfg(const char *path, int class_count, double width, Error *error) {
    if (means_cfg(path))
        return open_cfg(path, class_count, width, error);
    if (width > 0)
        return FAIL_NULL(error, "%s: is a model, whose width is settled; --width is for a cfg", path);
    Model *model = model_read(path, error);
    if (!model || !class_count || class_count == model->graph.heads.class_count)
        return model;
    error_set(error, "%s: has %d classes, not %d; --classes is for a cfg", path, model->graph.heads.class_count,
              class_count);
    model_free(model);
    return NULL;
}

// The last `parts` folders and names of a path.
static const char *path_end(const char *path, int parts) {
    const char *start = path + strlen(path);
    while (start > path && !(start[-1] == '/' && --parts == 0))
        start--;
    return start;
}

void models_name(const char *const *paths, int count, char **names) {
    enum { MOST_PARTS = 4 };
    char **whole = g_new0(char *, count);
    for (int i = 0; i < count; i++) {
        whole[i] = g_canonicalize_filename(paths[i], NULL);
        if (text_ends_with(whole[i], "/best.safetensors"))
            *strrchr(whole[i], '/') = 0;
        else if (text_ends_with(whole[i], ".safetensors"))
            *strrchr(whole[i], '.') = 0;
    }
    for (int i = 0; i < count; i++) {
        int parts = 1;
        for (int other = 0; other < count; other++)
            while (parts < MOST_PARTS && strcmp(whole[i], whole[other]) != 0 &&
                   strcmp(path_end(whole[i], parts), path_end(whole[other], parts)) == 0)
                parts++;
        names[i] = text_copy(path_end(whole[i], parts));
    }
    for (int i = 0; i < count; i++)
        g_free(whole[i]);
    g_free(whole);
}
