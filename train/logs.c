#include "train/logs.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/sheet.h"
#include "train/sparsity.h"

#include <glib.h>
#include <math.h>
#include <string.h>

enum { MOST_LOG_BYTES = 64 << 20 };

static const char *const measure_names[] = {"box_loss",     "object_loss",  "class_loss",      "precision",
                                            "recall",       "map50",        "map50_95",        "rate",
                                            "small_gammas", "val_box_loss", "val_object_loss", "val_class_loss"};
_Static_assert(COUNT_OF(measure_names) == MEASURE_COUNT, "each measure has a column");

// Takes over the heading.
static bool start_file(const char *folder, const char *name, GString *heading, int epochs, Error *error) {
    char *path = path_join(folder, name), *old = NULL;
    bool ok = !epochs || !file_exists(path) || (old = file_read_text(path, MOST_LOG_BYTES, error));
    const char *text = old ? old : g_string_append_c(heading, '\n')->str, *end = text;
    // A row starts with its epoch, and the heading reads as 0.
    while (strchr(end, '\n') && strtol(end, NULL, 10) <= epochs)
        end = strchr(end, '\n') + 1;
    ok = ok && file_write(path, text, (size_t)(end - text), error);
    g_string_free(heading, true);
    free(old);
    free(path);
    return ok;
}

bool logs_start(const char *folder, int epochs, Error *error) {
    GString *measures = g_string_new("epoch");
    for (int i = 0; i < MEASURE_COUNT; i++)
        g_string_append_printf(measures, ",%s", measure_names[i]);
    if (!start_file(folder, LOG_FILE, g_string_append(measures, ",images_per_second,seconds"), epochs, error))
        return false;
    GString *bins = g_string_new("epoch");
    for (int bin = 0; bin < GAMMA_BINS; bin++)
        g_string_append_printf(bins, ",%.2f", bin * GAMMA_BIN_WIDTH);
    return start_file(folder, GAMMA_FILE, bins, epochs, error);
}

// Takes over the cells.
static bool add_row(const char *folder, const char *name, int epoch, GString *cells, Error *error) {
    char *path = path_join(folder, name);
    char *row = text_format("%d%s\n", epoch, cells->str);
    bool ok = file_append(path, row, error);
    free(row);
    g_string_free(cells, true);
    free(path);
    return ok;
}

static GString *gamma_cells(const Model *model) {
    int count, bins[GAMMA_BINS] = {0};
    float *gammas = sparsity_gammas(model, &count);
    for (int i = 0; i < count; i++)
        bins[(int)fminf(gammas[i] / GAMMA_BIN_WIDTH, GAMMA_BINS - 1)]++;
    free(gammas);
    GString *cells = g_string_new("");
    for (int bin = 0; bin < GAMMA_BINS; bin++)
        g_string_append_printf(cells, ",%d", bins[bin]);
    return cells;
}

bool logs_add(const char *folder, const History *history, const Model *model, double images_per_second, double seconds,
              Error *error) {
    GString *cells = g_string_new("");
    const double *measures = history->epochs[history->count - 1].measures;
    for (int i = 0; i < MEASURE_COUNT; i++)
        g_string_append_printf(cells, isnan(measures[i]) ? "," : ",%.5g", measures[i]);
    g_string_append_printf(cells, ",%.1f,%.3f", images_per_second, seconds);
    return add_row(folder, LOG_FILE, history->count, cells, error) &&
           add_row(folder, GAMMA_FILE, history->count, gamma_cells(model), error);
}

bool logs_sync(const char *folder, Error *error) {
    char *log_path = path_join(folder, LOG_FILE), *gamma_path = path_join(folder, GAMMA_FILE);
    bool ok = file_sync(log_path, error) && file_sync(gamma_path, error);
    free(log_path);
    free(gamma_path);
    return ok;
}

// NaN for an empty cell.
static bool read_cell(const char *path, const SheetRow *row, int column, float *value, Error *error) {
    const char *cell = sheet_cell(row, column);
    char *end;
    *value = *cell ? strtof(cell, &end) : NAN;
    return !*cell || !*end || FAIL(error, "%s:%d: '%s' is not a number", path, row->line, cell);
}

static bool read_measures(const char *path, const Sheet *sheet, Logs *logs, Error *error) {
    if (!sheet->count || strcmp(sheet_cell(sheet->rows, 0), "epoch") != 0)
        return FAIL(error, "%s: is not a training log: its first column is not 'epoch'", path);
    for (const SheetRow *row = sheet->rows + 1; row < sheet->rows + sheet->count; row++) {
        float number;
        if (!read_cell(path, row, 0, &number, error))
            return false;
        if (!(number >= (logs->count ? logs->epochs[logs->count - 1].epoch + 1 : 1) && number <= MOST_EPOCHS))
            return FAIL(error, "%s:%d: the epochs must rise, from 1 to at most %d", path, row->line, MOST_EPOCHS);
        LoggedEpoch epoch = {.epoch = (int)number};
        for (int i = 0; i < MEASURE_COUNT; i++) {
            epoch.measures[i] = NAN;
            for (int column = 1; column < sheet->rows->cells.count; column++)
                if (strcmp(sheet_cell(sheet->rows, column), measure_names[i]) == 0 &&
                    !read_cell(path, row, column, &epoch.measures[i], error))
                    return false;
        }
        APPEND(logs->epochs, logs->count, epoch);
    }
    return true;
}

static bool read_gammas(const char *path, const Sheet *sheet, Logs *logs, Error *error) {
    for (int i = 1, next = 0; i < sheet->count; i++) {
        float cells[1 + GAMMA_BINS];
        for (int column = 0; column < COUNT_OF(cells); column++)
            if (!read_cell(path, &sheet->rows[i], column, &cells[column], error))
                return false;
        while (next < logs->count && logs->epochs[next].epoch < cells[0])
            next++;
        if (next < logs->count && logs->epochs[next].epoch == cells[0])
            memcpy(logs->epochs[next].gammas, cells + 1, sizeof(float[GAMMA_BINS]));
    }
    return true;
}

bool logs_read(const char *folder, Logs *logs, Error *error) {
    char *log_path = path_join(folder, LOG_FILE), *gamma_path = path_join(folder, GAMMA_FILE);
    Sheet measures = {0}, gammas = {0};
    *logs = (Logs){0};
    bool ok = sheet_read(log_path, &measures, error) && read_measures(log_path, &measures, logs, error) &&
              (!file_exists(gamma_path) ||
               (sheet_read(gamma_path, &gammas, error) && read_gammas(gamma_path, &gammas, logs, error)));
    sheet_free(&measures);
    sheet_free(&gammas);
    free(log_path);
    free(gamma_path);
    return ok;
}
