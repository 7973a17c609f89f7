#include "nn/formats/stored_cfg.h"

Model *model_from_text(const char *text, const char *path, int class_count, char *const *class_names, Error *error) {
    Cfg *cfg = cfg_parse(text, "its cfg", error);
    Model *model = cfg ? model_build(cfg, class_count, class_names, error) : NULL;
    if (cfg)
        cfg_free(cfg);
    if (!model)
        error_prefix(error, "%s", path);
    return model;
}
