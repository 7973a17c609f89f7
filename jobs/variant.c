#include "jobs/variant.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/model_file.h"
#include "prune/stopwatch.h"

#include <stdio.h>
#include <string.h>

bool variant_set(Variant *variant, Model *model, Device *device, const Subset *samples, const EvaluatorOptions *options,
                 Error *error) {
    variant_clear(variant);
    variant->model = model;
    Evaluation evaluation = {0};
    if (!model || (samples && !evaluate(device, model, samples, options, &evaluation, error)))
        return false;
    free(evaluation.classes);
    variant->scored = samples != NULL;
    variant->scores = evaluation.all;
    variant->summary = model_summary(model, model->size);
    variant->bytes = model_file_size(model);
    return true;
}

void variant_clear(Variant *variant) {
    model_free(variant->model);
    free(variant->path);
    *variant = (Variant){.name = variant->name};
}

bool variants_time(Variant *variants, int count, Device *device, Type precision, Error *error) {
    const Model **models = NEW(const Model *, count);
    double *times = NEW(double, count);
    // Float variants of one architecture are timed once.
    int *places = NEW(int, count), timed = 0;
    for (int i = 0; i < count; i++) {
        if (i == 0 || variants[i].model->spreads || variants[i - 1].model->spreads ||
            strcmp(variants[i].model->cfg, variants[i - 1].model->cfg) != 0)
            models[timed++] = variants[i].model;
        places[i] = timed - 1;
    }
    bool ok = stopwatch_compare(device, precision, models, timed, times, error);
    for (int i = 0; i < count; i++)
        variants[i].latency_ms = times[places[i]];
    free(models);
    free(times);
    free(places);
    return ok;
}

VariantTable variants_table(const Variant *variants, int count) {
    enum { SIZE_ROWS = 5 }; // the rest need data
    static const struct {
        const char *label;
        int decimals;
    } rows[TABLE_ROWS - 1] = {{"parameters", 0}, {"channels", 0}, {"GFLOPs", 3}, {"bytes", 0},   {"latency, ms", 2},
                              {"precision", 3},  {"recall", 3},   {"mAP50", 3},  {"mAP50-95", 3}};
    VariantTable table = {.rows = variants->scored ? TABLE_ROWS : 1 + SIZE_ROWS, .columns = count + 2};
    double values[MOST_VARIANTS][TABLE_ROWS - 1] = {0};
    for (int i = 0; i < count; i++) {
        const Variant *own = &variants[i];
        const double column[TABLE_ROWS - 1] = {(double)own->summary.parameters,
                                               own->summary.channels,
                                               own->summary.gflops,
                                               (double)own->bytes,
                                               own->latency_ms,
                                               own->scores.precision,
                                               own->scores.recall,
                                               own->scores.map50,
                                               own->scores.map50_95};
        memcpy(values[i], column, sizeof column);
        snprintf(table.cells[0][i + 1], CELL_SIZE, "%s", own->name);
        for (int row = 0; row < COUNT_OF(rows); row++)
            snprintf(table.cells[row + 1][i + 1], CELL_SIZE, "%.*f", rows[row].decimals, column[row]);
    }
    snprintf(table.cells[0][count + 1], CELL_SIZE, "change");
    for (int row = 0; row < COUNT_OF(rows); row++) {
        double before = values[0][row], change = values[count - 1][row] - before;
        snprintf(table.cells[row + 1][0], CELL_SIZE, "%s", rows[row].label);
        if (row < SIZE_ROWS)
            snprintf(table.cells[row + 1][count + 1], CELL_SIZE, "%+.1f%%", before ? 100 * change / before : 0);
        else
            snprintf(table.cells[row + 1][count + 1], CELL_SIZE, "%+.3f", change);
    }
    return table;
}

static char *print_own_cfg(const Model *model, const char *path, Error *error) {
    Cfg *cfg = cfg_parse(model->cfg, path, error);
    if (!cfg)
        return NULL;
    const Heads *heads = &model->graph.heads;
    char list[COUNT_OF(heads->anchors) * 16] = "", *size = text_format("%d", model->size);
    for (int i = 0; i < 2 * heads->level_count * heads->anchor_count; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%.4g",
                 i % 2 ? ","
                 : i   ? ", "
                       : "",
                 heads->anchors[i]);
    cfg_set(cfg, "net", "size", size);
    cfg_set(cfg, "yolo", "anchors", list);
    char *text = cfg_print(cfg);
    free(size);
    cfg_free(cfg);
    return text;
}

bool architecture_write(const Model *model, const char *path, Error *error) {
    char *text = darknet_expresses(model) ? darknet_print_cfg(model) : print_own_cfg(model, path, error);
    bool ok = text && file_write(path, text, strlen(text), error);
    free(text);
    return ok;
}
