#include "cli/models.h"

#include "base/text.h"
#include "nn/formats/model_file.h"

enum { COCO_CLASSES = 80 };

static Model *open_cfg(const char *path, int class_count, Error *error) {
    Cfg *cfg = cfg_read(path, error);
    if (!cfg)
        return NULL;
    Model *model = model_build(cfg, class_count, NULL, error);
    cfg_free(cfg);
    if (model)
        model_initialize(model, 0);
    return model;
}

Model *open_model_or_cfg(const char *path, int class_count, Error *error) {
    if (text_ends_with(path, ".cfg"))
        return open_cfg(path, class_count ? class_count : COCO_CLASSES, error);
    Model *model = model_read(path, error);
    if (!model || !class_count || class_count == model->graph.heads.class_count)
        return model;
    error_set(error, "%s: has %d classes, not %d; --classes is for a cfg", path, model->graph.heads.class_count,
              class_count);
    model_free(model);
    return NULL;
}
