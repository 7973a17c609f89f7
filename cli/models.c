#include "cli/models.h"

#include "base/text.h"
#include "nn/formats/model_file.h"

enum { COCO_CLASSES = 80 };

void width_option(Parser *parser, double *width) {
    option_number(parser, "width", width, 0.001, 4, "a cfg's width_multiple: n is 0.25, s is 0.5 (default: its own)");
}

static Model *open_cfg(const char *path, int class_count, double width, Error *error) {
    Cfg *cfg = model_read_cfg(path, width, error);
    if (!cfg)
        return NULL;
    Model *model = model_build(cfg, class_count, NULL, error);
    cfg_free(cfg);
    if (model)
        model_initialize(model, 0);
    return model;
}

Model *open_model_or_cfg(const char *path, int class_count, double width, Error *error) {
    if (text_ends_with(path, ".cfg"))
        return open_cfg(path, class_count ? class_count : COCO_CLASSES, width, error);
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
