#include "tests/support/yolov5_network.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

json_t *parse(const char *text) {
    char *copy = text_copy(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    free(copy);
    if (!value)
        abort();
    return value;
}

json_t *child(json_t *parent, const char *key, const char *class_name) {
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, class_name ? torch_object(class_name) : json_object());
    return json_object_get(parent, key);
}

void change(json_t *root, const char *path, json_t *value) {
    char *copy = text_copy(path), *rest = copy, *key = strsep(&rest, "/");
    for (; rest; key = strsep(&rest, "/"))
        root = json_is_array(root) ? json_array_get(root, strtoul(key, NULL, 10)) : json_object_get(root, key);
    if (json_is_array(root) ? json_array_set_new(root, strtoul(key, NULL, 10), value)
                            : json_object_set_new(root, key, value))
        abort();
    free(copy);
}

// In PyTorch's order of axes. A `spread` of 2 leaves a gap before each value, as in a view of a larger storage.
static json_t *tensor_of(const Model *model, const Parameter *parameter, Type type, int spread) {
    Shape shape = parameter->shape;
    int taps = shape.height * shape.width;
    json_t *storage = json_array();
    for (int filter = 0; filter < shape.batch; filter++)
        for (int input = 0; input < shape.channels; input++)
            for (int i = 0; i < taps * spread; i++) {
                float value = model->values[parameter->offset + (filter * taps + i / spread) * shape.channels + input];
                json_array_append_new(storage, json_real(i % spread == spread - 1 ? value : 99));
            }
    if (parameter->role != ROLE_WEIGHT)
        return torch_view(type, storage, spread - 1, json_pack("[i]", shape.channels), json_pack("[i]", spread));
    return torch_view(type, storage, spread - 1,
                      json_pack("[iiii]", shape.batch, shape.channels, shape.height, shape.width),
                      json_pack("[iiii]", shape.channels * taps * spread, taps * spread, shape.width * spread, spread));
}

json_t *network_of(const Model *model, const char *yaml, Type type, int spread) {
    json_t *network = torch_object("models.yolo.DetectionModel");
    json_t *layers = child(child(child(network, "_modules", NULL), "model", "torch.nn.Sequential"), "_modules", NULL);
    json_t *named = json_object(), *detect = NULL;
    Error error;
    Cfg *cfg = cfg_parse(model->cfg, "test", &error);
    for (int i = 1; i < cfg->section_count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i - 1);
        detect = child(layers, number, "torch.nn.Sequential");
        json_object_set(named, cfg_entry(&cfg->sections[i], "name")->value, detect);
    }
    for (int i = 0; i < model->graph.parameter_count; i++) {
        const Parameter *parameter = &model->graph.parameters[i];
        char *copy = text_copy(parameter->name), *rest = copy;
        json_t *module = json_object_get(named, strsep(&rest, "."));
        while (strchr(rest, '.'))
            module = child(child(module, "_modules", NULL), strsep(&rest, "."), "torch.nn.Sequential");
        json_object_set_new(child(module, parameter->role >= ROLE_MEAN ? "_buffers" : "_parameters", NULL), rest,
                            tensor_of(model, parameter, type, spread));
        free(copy);
    }
    const Heads *heads = &model->graph.heads;
    json_t *anchors = json_array();
    int row = 2 * heads->anchor_count;
    for (int i = 0; i < heads->level_count * row; i++) {
        int stride = heads->strides[i / row];
        json_array_append_new(anchors, json_real(heads->anchors[i] / (float)stride));
    }
    json_t *sides = json_pack("[iii]", heads->level_count, heads->anchor_count, 2);
    change(child(detect, "_buffers", NULL), "anchors",
           torch_view(type, anchors, 0, sides, json_pack("[iii]", row, 2, 1)));
    change(detect, "nc", json_integer(heads->class_count));
    change(network, "yaml", parse(yaml));
    change(network, "names", parse("['trunk', 'person']"));
    json_decref(named);
    cfg_free(cfg);
    return network;
}
