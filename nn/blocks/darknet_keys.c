// What a darknet cfg says besides its wiring: the input, the heads, and the keys that we pass over or refuse.
#include "nn/blocks/darknet.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { MOST_LISTED_ANCHORS = 64, DEFAULT_CLASSES = 20 };

// A kind of "" stands for every layer.
static const struct {
    const char *kind, *keys;
} passed_over[] = {
    {"",
     "stopbackward onlyforward dont_update burnin_update train_only_bn learning_rate smooth clip stream wait_stream"},
    {"convolutional", "cbn assisted_excitation grad_centr dot"},
    {"maxpool", "out_channels"},
    {"dropout", "probability dropblock dropblock_size_abs dropblock_size_rel"},
    {"shortcut", "weights_normalization"},
    {"yolo", "jitter resize random ignore_thresh truth_thresh iou_thresh iou_thresh_kind iou_loss iou_normalizer "
             "obj_normalizer cls_normalizer delta_normalizer uc_normalizer max max_delta focal_loss label_smooth_eps "
             "objectness_smooth counters_per_class nms_kind beta_nms nms_threshold show_details"},
};

// Keys that would change what the network computes, each with the one value at which it does not.
static const struct {
    const char *kind, *key, *neutral;
} lacking[] = {
    {"net", "channels", "3"},
    {"", "dontload", "0"},
    {"", "dontloadscales", "0"},
    {"convolutional", "dilation", "1"},
    {"convolutional", "antialiasing", "0"},
    {"convolutional", "binary", "0"},
    {"convolutional", "xnor", "0"},
    {"convolutional", "flipped", "0"},
    {"convolutional", "coordconv", "0"},
    {"maxpool", "antialiasing", "0"},
    {"maxpool", "maxpool_depth", "0"},
    {"upsample", "scale", "1"},
    {"shortcut", "weights_type", "none"},
    {"shortcut", "alpha", "1"},
    {"shortcut", "beta", "1"},
};

static bool applies(const char *kind, const Section *section) {
    return !*kind || strcmp(kind, section->kind) == 0;
}

static bool same_value(const char *first, const char *second) {
    double a, b;
    return strcmp(first, second) == 0 || (text_to_number(first, &a) && text_to_number(second, &b) && a == b);
}

bool darknet_check_keys(Section *section, Error *error) {
    for (int i = 0; i < COUNT_OF(passed_over); i++) {
        char *keys = text_copy(applies(passed_over[i].kind, section) ? passed_over[i].keys : ""), *rest = keys;
        for (char *key; (key = strtok_r(rest, " ", &rest));)
            cfg_entry(section, key);
        free(keys);
    }
    for (int i = 0; i < COUNT_OF(lacking); i++) {
        const Entry *entry = applies(lacking[i].kind, section) ? cfg_entry(section, lacking[i].key) : NULL;
        if (entry && !same_value(entry->value, lacking[i].neutral))
            return FAIL_AT(entry, error, "Espalier lacks darknet's %s=%.60s in [%s]; it computes only %s=%s",
                           entry->key, entry->value, section->kind, entry->key, lacking[i].neutral);
    }
    return true;
}

// Its other keys are darknet's training recipe, and each fork has more.
bool darknet_read_input(Cfg *cfg, DarknetInput *input, Error *error) {
    Section *net = cfg->sections;
    int letterboxed = 0;
    *input = (DarknetInput){0};
    if (strcmp(net->kind, "net") != 0)
        return FAIL_AT(net, error, "a darknet cfg starts with [net], not [%.60s]", net->kind);
    if (!cfg_integer(net, "width", 8, MOST_INPUT_SIDE, &input->width, error) ||
        !cfg_integer(net, "height", 8, MOST_INPUT_SIDE, &input->height, error) ||
        !cfg_integer(net, "letter_box", 0, 1, &letterboxed, error) || !darknet_check_keys(net, error))
        return false;
    input->letterboxed = letterboxed;
    return (input->width && input->height) ||
           FAIL_AT(net, error,
                   "a cfg with [convolutional] sections is darknet's, and needs width= and height= in [net]");
}

// Without a mask, a head has all the anchors.
static bool pick_anchors(Section *section, const float *listed, int count, DarknetHead *head, Error *error) {
    float mask[MOST_ANCHORS];
    for (int i = 0; i < MOST_ANCHORS; i++)
        mask[i] = (float)i;
    head->anchor_count = count;
    if (!cfg_numbers(section, "mask", mask, MOST_ANCHORS, &head->anchor_count, error))
        return false;
    if (head->anchor_count < 1 || head->anchor_count > MOST_ANCHORS)
        return FAIL_AT(section, error, "[yolo] needs a mask= that picks 1 to %d anchors", MOST_ANCHORS);
    for (int i = 0; i < 2 * head->anchor_count; i++) {
        float index = mask[i / 2];
        if (index < 0 || index >= (float)count || index != floorf(index))
            return FAIL_AT(section, error, "mask= counts the %d anchors of num= from 0, and %g is none of them", count,
                           index);
        head->anchors[i] = listed[2 * (int)index + i % 2];
        if (head->anchors[i] <= 0 || head->anchors[i] > 1e5f)
            return FAIL_AT(section, error, "anchors= are sizes in pixels, and %g is not one", head->anchors[i]);
    }
    return true;
}

bool darknet_read_head(Section *section, DarknetHead *head, Error *error) {
    float listed[2 * MOST_LISTED_ANCHORS];
    int numbers = 0, count = 1, new_coords = 0;
    *head = (DarknetHead){.class_count = DEFAULT_CLASSES, .span = 1};
    if (!cfg_integer(section, "classes", 1, MOST_CLASSES, &head->class_count, error) ||
        !cfg_number(section, "scale_x_y", 1, 4, &head->span, error) ||
        !cfg_integer(section, "new_coords", 0, 1, &new_coords, error) ||
        !cfg_integer(section, "num", 1, MOST_LISTED_ANCHORS, &count, error) ||
        !cfg_numbers(section, "anchors", listed, COUNT_OF(listed), &numbers, error))
        return false;
    head->new_coords = new_coords;
    if (numbers < 2 * count)
        return FAIL_AT(section, error, "num=%d needs as many width,height pairs in anchors=, which has %d numbers",
                       count, numbers);
    return pick_anchors(section, listed, count, head, error);
}

bool darknet_class_count(Cfg *cfg, int *count, Error *error) {
    const Section *first = NULL;
    *count = DEFAULT_CLASSES;
    for (Section *section = cfg->sections; section < cfg->sections + cfg->section_count; section++) {
        DarknetHead head;
        if (strcmp(section->kind, "yolo") != 0)
            continue;
        if (!darknet_read_head(section, &head, error))
            return false;
        if (first && head.class_count != *count)
            return FAIL_AT(section, error, "this [yolo] has classes=%d, but the one on line %d has %d",
                           head.class_count, first->line, *count);
        first = section;
        *count = head.class_count;
    }
    return true;
}
