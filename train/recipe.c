#include "train/recipe.h"

#include "base/memory.h"
#include "base/text.h"
#include "nn/graph/cfg.h"
#include "nn/graph/cfg_names.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef enum { KEY_INTEGER, KEY_NUMBER, KEY_CHOICE, KEY_BALANCE, KEY_SPARSITY, KEY_FREEZE } KeyKind;

typedef struct {
    const char *section, *name;
    KeyKind kind;
    size_t offset;
    double least, most; // for a choice, `most` is the number of words
    const char *const *words;
    // For a key that was added later: the value, as printed, that stands for what runs did before it existed.
    const char *before;
} Key;

const char *const anchor_words[] = {[ANCHORS_KMEANS] = "kmeans", [ANCHORS_AUTO] = "auto", [ANCHORS_KEEP] = "keep"};
const char *const optimizer_words[] = {[OPTIMIZER_SGD] = "sgd", [OPTIMIZER_ADAMW] = "adamw"};
const char *const curve_words[] = {[CURVE_LINEAR] = "linear", [CURVE_COSINE] = "cosine"};
static const char *const head_words[] = {[HEADS_FRESH] = "fresh", [HEADS_INHERIT] = "inherit"};
static const char *const sync_words[] = {[SYNC_BN_AUTO] = "auto", [SYNC_BN_ON] = "on", [SYNC_BN_OFF] = "off"};

#define OTHER(its_kind, field) .kind = (its_kind), .offset = offsetof(Recipe, field)
#define INTEGER(field, from, to) OTHER(KEY_INTEGER, field), .least = (from), .most = (to)
#define NUMBER(field, from, to) OTHER(KEY_NUMBER, field), .least = (from), .most = (to)
#define CHOICE(field, list) OTHER(KEY_CHOICE, field), .most = COUNT_OF(list), .words = (list)

static const Key keys[] = {
    {"train", "epochs", INTEGER(epochs, 0, MOST_EPOCHS)},
    {"train", "length", NUMBER(length, 0.01, 100), .before = "1"},
    {"train", "size", INTEGER(size, 0, MOST_SIZE)},
    {"train", "batch", INTEGER(batch, 1, MOST_BATCH)},
    {"train", "seed", INTEGER(seed, 0, INT_MAX)},
    {"train", "patience", INTEGER(patience, 0, MOST_EPOCHS)},
    {"train", "keep_every", INTEGER(keep_every, 0, MOST_EPOCHS)},
    {"train", "validate_every", INTEGER(validate_every, 1, MOST_EPOCHS), .before = "1"},
    {"train", "heads", CHOICE(heads, head_words), .before = "fresh"},
    {"train", "anchors", CHOICE(anchors, anchor_words)},
    {"train", "sync_bn", CHOICE(sync_bn, sync_words), .before = "auto"},
    {"train", "freeze", OTHER(KEY_FREEZE, freeze)},
    {"optimizer", "kind", CHOICE(optimizer, optimizer_words)},
    {"optimizer", "rate", NUMBER(rate, 1e-9, 10)},
    {"optimizer", "momentum", NUMBER(momentum, 0, 0.9999)},
    {"optimizer", "second_momentum", NUMBER(second_momentum, 0, 0.999999)},
    {"optimizer", "decay", NUMBER(decay, 0, 1)},
    {"optimizer", "clip", NUMBER(clip, 1e-6, 1e30)},
    {"optimizer", "nominal_batch", INTEGER(nominal_batch, 1, 65536)},
    {"optimizer", "average_decay", NUMBER(average_decay, 0, 0.999999)},
    {"optimizer", "average_ramp", NUMBER(average_ramp, 1, 1e9)},
    {"optimizer", "average_share", NUMBER(average_share, 0, 1)},
    {"schedule", "curve", CHOICE(curve, curve_words)},
    {"schedule", "final_rate", NUMBER(final_rate, 0, 1)},
    {"schedule", "warmup_epochs", NUMBER(warmup_epochs, 0, 1000)},
    {"schedule", "warmup_batches", INTEGER(warmup_batches, 0, 1000000)},
    {"schedule", "warmup_momentum", NUMBER(warmup_momentum, 0, 0.9999)},
    {"schedule", "warmup_bias_rate", NUMBER(warmup_bias_rate, 0, 10)},
    {"loss", "box", NUMBER(box_gain, 0, 1000)},
    {"loss", "object", NUMBER(object_gain, 0, 1000)},
    {"loss", "class", NUMBER(class_gain, 0, 1000)},
    {"loss", "anchor_ratio", NUMBER(anchor_ratio, 1.1, 100)},
    {"loss", "balance", OTHER(KEY_BALANCE, balance)},
    {"distill", "in_slim", INTEGER(slim_distills, 0, 1)},
    {"distill", "box", NUMBER(distill.box, 0, 1000)},
    {"distill", "object", NUMBER(distill.object, 0, 1000)},
    {"distill", "class", NUMBER(distill.classes, 0, 1000)},
    {"augment", "mosaic", NUMBER(augmentation.mosaic, 0, 1)},
    {"augment", "mixup", NUMBER(augmentation.mixup, 0, 1)},
    {"augment", "flip_horizontal", NUMBER(augmentation.flip_horizontal, 0, 1)},
    {"augment", "flip_vertical", NUMBER(augmentation.flip_vertical, 0, 1)},
    {"augment", "scale", NUMBER(augmentation.scale, 0, 0.95)},
    {"augment", "translate", NUMBER(augmentation.translate, 0, 1)},
    {"augment", "degrees", NUMBER(augmentation.degrees, 0, 180)},
    {"augment", "shear", NUMBER(augmentation.shear, 0, 40)},
    {"augment", "perspective", NUMBER(augmentation.perspective, 0, 0.001)},
    {"augment", "hue", NUMBER(augmentation.hue, 0, 1)},
    {"augment", "saturation", NUMBER(augmentation.saturation, 0, 1)},
    {"augment", "value", NUMBER(augmentation.value, 0, 1)},
    {"augment", "plain_share", NUMBER(plain_share, 0, 1)},
    {"sparsity", "lambda", OTHER(KEY_SPARSITY, sparsity)},
    {"sparsity", "start", NUMBER(sparsity_start, 0, 0.8)},
    {"sparsity", "share", NUMBER(sparse_share, 0.01, 0.45)},
    {"sparsity", "rate_factor", NUMBER(sparse_rate, 1e-4, 10)},
    {"prune", "goal", CHOICE(goal, goal_names)},
    {"prune", "value", NUMBER(goal_value, 0, 100)},
    {"prune", "score", CHOICE(score, score_words)},
    {"prune", "rounds", INTEGER(rounds, 1, MOST_ROUNDS)},
    {"prune", "max_drop", NUMBER(most_drop, -1, 1)},
    {"finetune", "share", NUMBER(finetune_share, 0.01, 0.45)},
    {"finetune", "rate_factor", NUMBER(finetune_rate, 1e-4, 10)},
};

Recipe recipe_defaults(void) {
    Recipe recipe = {
        .length = 1,
        .batch = 16,
        .patience = 100,
        .validate_every = 1,
        .heads = HEADS_INHERIT,
        .anchors = ANCHORS_AUTO,
        .optimizer = OPTIMIZER_SGD,
        .rate = 0.01f,
        .momentum = 0.937f,
        .second_momentum = 0.999f,
        .decay = 0.0005f,
        .clip = 10,
        .nominal_batch = 16,
        .average_decay = 0.9999f,
        .average_ramp = 2000,
        .average_share = 0.05f,
        .curve = CURVE_LINEAR,
        .final_rate = 0.01f,
        .warmup_epochs = 3,
        .warmup_momentum = 0.8f,
        .warmup_bias_rate = 0.1f,
        .warmup_batches = 100,
        .box_gain = 0.05f,
        .object_gain = 1,
        .class_gain = 0.5f,
        .anchor_ratio = 4,
        .balance = {4, 1, 0.4f, 0.1f, 0.025f},
        .distill = {.box = 1, .object = 1, .classes = 1},
        .augmentation = DEFAULT_AUGMENTATION,
        .plain_share = 0.15f,
        .sparsity_start = 0.3f,
        .goal = GOAL_RATIO,
        .goal_value = 0.1f,
        .rounds = 1,
        .slim_distills = 1,
        .most_drop = -1,
        .sparse_share = 0.25f,
        .sparse_rate = 0.5f,
        .finetune_share = 0.25f,
        .finetune_rate = 0.3f,
    };
    return recipe;
}

void recipe_set_optimizer(Recipe *recipe, Optimizer optimizer) {
    if (optimizer == recipe->optimizer)
        return;
    Recipe defaults = recipe_defaults();
    recipe->optimizer = optimizer;
    recipe->rate = optimizer == OPTIMIZER_ADAMW ? 0.001f : defaults.rate;
    recipe->warmup_bias_rate = optimizer == OPTIMIZER_ADAMW ? 0 : defaults.warmup_bias_rate;
}

bool recipe_set_sparsity(Recipe *recipe, const char *text, Error *error) {
    double lambda = SPARSITY_AUTO;
    if (strcasecmp(text, "auto") != 0 && (!text_to_number(text, &lambda) || lambda < 0 || lambda > 1))
        return FAIL(error, "sparsity is 'auto' or a lambda from 0 to 1, not '%s'", text);
    recipe->sparsity = (float)lambda;
    return true;
}

bool recipe_set_freeze(Recipe *recipe, const char *text, Error *error) {
    if (strlen(text) >= FREEZE_SIZE)
        return FAIL(error, "the list of frozen layers is over %d bytes; use a range, FIRST..LAST", FREEZE_SIZE - 1);
    snprintf(recipe->freeze, FREEZE_SIZE, "%s", strcasecmp(text, "none") == 0 ? "" : text);
    return true;
}

static bool read_balance(Recipe *recipe, Section *section, const Entry *entry, Error *error) {
    int count = 0;
    if (!cfg_numbers(section, "balance", recipe->balance, MOST_LEVELS, &count, error))
        return false;
    for (int level = 0; level < count; level++)
        if (recipe->balance[level] < 0)
            return FAIL_AT(entry, error, "balance takes numbers that are not negative");
    return true;
}

static bool read_key(Recipe *recipe, Section *section, const Key *key, Error *error) {
    const Entry *entry = cfg_entry(section, key->name);
    void *target = (char *)recipe + key->offset;
    if (!entry)
        return true;
    if (key->kind == KEY_INTEGER)
        return cfg_integer(section, key->name, (int)key->least, (int)key->most, target, error);
    if (key->kind == KEY_NUMBER)
        return cfg_number(section, key->name, key->least, key->most, target, error);
    if (key->kind == KEY_BALANCE)
        return read_balance(recipe, section, entry, error);
    if (key->kind == KEY_CHOICE) {
        int choice = 0;
        if (!cfg_choice(section, key->name, key->words, (int)key->most, &choice, error))
            return false;
        if (key->words == optimizer_words)
            recipe_set_optimizer(recipe, (Optimizer)choice);
        *(int *)target = choice;
        return true;
    }
    if ((key->kind == KEY_SPARSITY ? recipe_set_sparsity : recipe_set_freeze)(recipe, entry->value, error))
        return true;
    error_prefix(error, "%s:%d", entry->file, entry->line);
    return false;
}

static bool check_section(const Section *section, Error *error) {
    const char *known[COUNT_OF(keys)];
    for (int i = 0; i < COUNT_OF(keys); i++) {
        known[i] = keys[i].section;
        if (strcmp(known[i], section->kind) == 0)
            return cfg_check_read(section, error);
    }
    return FAIL_AT(section, error, "a recipe has no section [%s]; did you mean [%s]?", section->kind,
                   text_nearest(section->kind, known, COUNT_OF(keys)));
}

static bool read_keys(Recipe *recipe, Cfg *cfg, Error *error) {
    // In the table's order, so that the optimiser's kind never undoes a rate that the file gives.
    bool ok = true;
    for (int i = 0; i < COUNT_OF(keys); i++)
        for (int s = 0; ok && s < cfg->section_count; s++)
            if (strcmp(cfg->sections[s].kind, keys[i].section) == 0)
                ok = read_key(recipe, &cfg->sections[s], &keys[i], error);
    for (int s = 0; ok && s < cfg->section_count; s++)
        ok = check_section(&cfg->sections[s], error);
    return ok;
}

static bool add_later_keys(Cfg *cfg, const char *path, Error *error) {
    for (const Key *key = keys; key < keys + COUNT_OF(keys); key++) {
        Section *section = cfg_find(cfg, key->section);
        if (section && cfg_entry(section, key->name))
            continue;
        if (!key->before)
            return FAIL(error,
                        "%s: lacks %s in [%s], so it is not the recipe that this work began with; put that back, "
                        "choose another --out, or start again with --overwrite",
                        path, key->name, key->section);
        cfg_set(cfg, key->section, key->name, key->before);
    }
    return true;
}

static bool read_file(Recipe *recipe, const char *path, bool printed, Error *error) {
    Cfg *cfg = cfg_read(path, error);
    if (!cfg)
        return false;
    bool ok = (!printed || add_later_keys(cfg, path, error)) && read_keys(recipe, cfg, error);
    cfg_free(cfg);
    return ok;
}

bool recipe_read(Recipe *recipe, const char *path, Error *error) {
    char *found = cfg_resolve(path, CFG_RECIPE, error);
    bool ok = found && read_file(recipe, found, false, error);
    free(found);
    return ok;
}

bool recipe_read_printed(Recipe *recipe, const char *path, Error *error) {
    return read_file(recipe, path, true, error);
}

// Short where that reads back as the same float.
static char *print_numbers(const float *numbers, int count) {
    char text[MOST_LEVELS * 24] = "";
    for (int i = 0, used = 0; i < count; i++) {
        char brief[24];
        snprintf(brief, sizeof brief, "%g", numbers[i]);
        int digits = (float)strtod(brief, NULL) == numbers[i] ? 6 : 9;
        used += snprintf(text + used, sizeof text - used, "%s%.*g", i ? ", " : "", digits, numbers[i]);
    }
    return text_copy(text);
}

static char *print_value(const Recipe *recipe, const Key *key) {
    const void *source = (const char *)recipe + key->offset;
    if (key->kind == KEY_INTEGER)
        return text_format("%d", *(const int *)source);
    if (key->kind == KEY_CHOICE)
        return text_copy(key->words[*(const int *)source]);
    if (key->kind == KEY_FREEZE)
        return text_copy(recipe->freeze[0] ? recipe->freeze : "none");
    if (key->kind == KEY_SPARSITY && recipe->sparsity == SPARSITY_AUTO)
        return text_copy("auto");
    return print_numbers(source, key->kind == KEY_BALANCE ? MOST_LEVELS : 1);
}

static char *print_keys(const Recipe *recipe, bool all) {
    Cfg *cfg = NEW(Cfg, 1);
    for (int i = 0; i < COUNT_OF(keys); i++) {
        char *value = print_value(recipe, &keys[i]);
        if (all || !keys[i].before || strcmp(value, keys[i].before) != 0)
            cfg_set(cfg, keys[i].section, keys[i].name, value);
        free(value);
    }
    char *text = cfg_print(cfg);
    cfg_free(cfg);
    return text;
}

char *recipe_print(const Recipe *recipe) {
    return print_keys(recipe, true);
}

char *recipe_identity(const Recipe *recipe) {
    return print_keys(recipe, false);
}

const char *recipe_difference(const Recipe *first, const Recipe *second) {
    for (int i = 0; i < COUNT_OF(keys); i++) {
        char *one = print_value(first, &keys[i]), *other = print_value(second, &keys[i]);
        bool same = strcmp(one, other) == 0;
        free(one);
        free(other);
        if (!same)
            return keys[i].name;
    }
    return NULL;
}

Recipe recipe_continued(const Recipe *recipe, float rate_factor) {
    Recipe continued = *recipe;
    continued.rate *= rate_factor;
    continued.warmup_epochs = LESSER(recipe->warmup_epochs, 1);
    continued.warmup_batches = 0;
    continued.warmup_bias_rate = 0;
    continued.sparsity_start = 0;
    return continued;
}

// A deep cut leaves more to learn again, and recovers better over more epochs at a higher rate. The factors were chosen
// for a cut to half of the cost.
Recovery recipe_recovery(const Recipe *recipe) {
    Goal goal = {.kind = recipe->goal, .value = recipe->goal_value};
    double depth = recipe->most_drop >= 0 ? 0 : fmin(fmax((0.85 - goal_share(&goal)) / 0.35, 0), 1);
    double longer_sparse = 2 * depth * recipe->sparse_share, longer_finetune = depth / 2 * recipe->finetune_share;
    return (Recovery){.sparse_share = recipe->sparse_share + longer_sparse,
                      .finetune_share = recipe->finetune_share + longer_finetune,
                      .length = 1 + longer_sparse + longer_finetune,
                      .sparse_rate = recipe->sparse_rate * (1 + 2 * depth),
                      .finetune_rate = recipe->finetune_rate * (1 + 5 * depth / 3)};
}

LossSettings recipe_loss(const Recipe *recipe, const Heads *heads, int size) {
    double levels = 3.0 / heads->level_count, side = size / 640.0;
    LossSettings loss = {.box_gain = (float)(recipe->box_gain * levels),
                         .object_gain = (float)(recipe->object_gain * side * side * levels),
                         .class_gain = (float)(recipe->class_gain * levels * heads->class_count / 80),
                         .anchor_ratio = recipe->anchor_ratio};
    memcpy(loss.balance, recipe->balance, sizeof loss.balance);
    return loss;
}
