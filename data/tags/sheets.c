// Tags from CSV files: one column names the images, and each of the others is a tag.
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/finder.h"
#include "data/readers/paths.h"
#include "data/readers/sheet.h"
#include "data/tags/sources.h"

#include <string.h>

enum { MOST_COLUMNS = 1000 };

typedef struct {
    const char *name, **texts; // borrowed from the sheets; a text for each sample
    char *fault;
} Column;

typedef struct {
    const Dataset *dataset;
    SampleFinder finder;
    Column *columns;
    int column_count;
} Gathering;

// One file while it is read.
typedef struct {
    const char *path;
    char *folder; // its own, absolute
    const Sheet *sheet;
    int header, key; // the row of names, and the column of images
} Source;

static int find_image(const Gathering *gathering, const Source *source, const char *cell, int *parts) {
    int found = *cell ? sample_find(&gathering->finder, cell, parts) : FOUND_NONE;
    if (found != FOUND_SEVERAL)
        return found;
    char *path = path_absolute(source->folder, cell);
    int beside = sample_find(&gathering->finder, path, parts);
    free(path);
    return beside >= 0 ? beside : found;
}

static bool is_image_heading(const char *name) {
    return strcasestr(name, "file") || strcasestr(name, "image") || strcasestr(name, "name") ||
           strcasestr(name, "path") || strcasestr(name, "photo");
}

// Images may be numbered, and then so may a column of anything else; bare numbers count only under a fitting heading.
static int count_images(const Gathering *gathering, const Source *source, int column, int *first) {
    int count = 0, parts;
    bool headed = false;
    for (int i = 0; i < source->sheet->count; i++) {
        const char *cell = sheet_cell(&source->sheet->rows[i], column);
        double number;
        if ((headed || !text_to_number(cell, &number)) && find_image(gathering, source, cell, &parts) != FOUND_NONE)
            *first = count++ ? *first : i;
        headed |= is_image_heading(cell);
    }
    return count;
}

static int filled_cells(const SheetRow *row) {
    int count = 0;
    for (int i = 0; i < row->cells.count; i++)
        count += *row->cells.items[i] != 0;
    return count;
}

// Titles and notes may stand above the names of the columns, and have fewer cells. False if no column names images.
static bool find_layout(const Gathering *gathering, Source *source) {
    const Sheet *sheet = source->sheet;
    int width = 0, most = 0, first = 0;
    for (int i = 0; i < sheet->count; i++)
        width = GREATER(width, sheet->rows[i].cells.count);
    for (int column = 0; column < LESSER(width, MOST_COLUMNS); column++) {
        int row = 0, count = count_images(gathering, source, column, &row);
        if (count > most) {
            most = count;
            first = row;
            source->key = column;
        }
    }
    source->header = -1;
    for (int i = 0, fullest = 1; i < first && !image_is_named(sheet_cell(&sheet->rows[i], source->key)); i++)
        if (filled_cells(&sheet->rows[i]) > fullest) {
            fullest = filled_cells(&sheet->rows[i]);
            source->header = i;
        }
    return most > 0;
}

static Column *column_named(Gathering *gathering, const char *name) {
    for (int i = 0; i < gathering->column_count; i++)
        if (strcasecmp(gathering->columns[i].name, name) == 0)
            return &gathering->columns[i];
    APPEND(gathering->columns, gathering->column_count,
           (Column){.name = name, .texts = NEW(const char *, gathering->dataset->sample_count)});
    return &gathering->columns[gathering->column_count - 1];
}

// Each row's sample. Of two rows that fit one image, the one that gives more of its path is meant.
static int *match_rows(const Gathering *gathering, const Source *source) {
    const Sheet *sheet = source->sheet;
    int *samples = NEW(int, sheet->count), *parts = NEW(int, sheet->count);
    int *best = NEW(int, gathering->dataset->sample_count);
    for (int i = source->header + 1; i < sheet->count; i++) {
        samples[i] = find_image(gathering, source, sheet_cell(&sheet->rows[i], source->key), &parts[i]);
        if (samples[i] >= 0)
            best[samples[i]] = GREATER(best[samples[i]], parts[i]);
    }
    for (int i = source->header + 1; i < sheet->count; i++)
        if (samples[i] >= 0 && parts[i] < best[samples[i]])
            samples[i] = FOUND_NONE;
    free(parts);
    free(best);
    return samples;
}

static void fill_column(Column *column, const Source *source, int place, const int *samples) {
    int width = source->sheet->rows[source->header].cells.count;
    for (int i = source->header + 1; i < source->sheet->count && !column->fault; i++) {
        const SheetRow *row = &source->sheet->rows[i];
        const char *text = sheet_cell(row, place), *image = sheet_cell(row, source->key);
        const char *earlier = samples[i] >= 0 ? column->texts[samples[i]] : NULL;
        if (samples[i] == FOUND_NONE || !*text)
            continue;
        if (samples[i] == FOUND_SEVERAL)
            column->fault = text_format("%s:%d: '%s' names images in several folders; write its folder too",
                                        source->path, row->line, image);
        else if (*sheet_cell(row, width))
            column->fault = text_format("%s:%d: has more cells than there are columns; quote text that has a comma",
                                        source->path, row->line);
        else if (earlier && strcasecmp(earlier, text) != 0)
            column->fault = text_format("%s:%d: the %s of %s is '%s', but was given as '%s' before; keep one",
                                        source->path, row->line, column->name, image, text, earlier);
        else
            column->texts[samples[i]] = text;
    }
}

static bool add_columns(Gathering *gathering, const Source *source, Error *error) {
    if (source->header < 0)
        return FAIL(error, "%s: its columns have no names; start it with a row such as file,season", source->path);
    const Names *names = &source->sheet->rows[source->header].cells;
    if (gathering->column_count + names->count > MOST_COLUMNS)
        return FAIL(error, "%s: is over the limit of %d columns", source->path, MOST_COLUMNS);
    int *samples = match_rows(gathering, source);
    for (int i = 0; i < names->count; i++)
        if (i != source->key && *names->items[i])
            fill_column(column_named(gathering, names->items[i]), source, i, samples);
    free(samples);
    return true;
}

// A file that was only found may be about something else.
static bool gather(Gathering *gathering, const char *path, bool given, Sheet *sheet, Error *error) {
    char *folder = path_folder(path);
    Source source = {.path = path, .folder = realpath(folder, NULL), .sheet = sheet};
    bool ok = sheet_read(path, sheet, error);
    if (ok && source.folder && find_layout(gathering, &source))
        ok = add_columns(gathering, &source, error);
    else if (ok && given)
        ok = FAIL(error, "%s: no column names images of the data set, such as %s; add one", path,
                  gathering->dataset->samples[0].name);
    if (!ok && !given)
        log_warning("no tags are read from %s", error->message);
    free(source.folder);
    free(folder);
    return ok || !given;
}

static bool list_sheets(const Dataset *dataset, Names *paths, Error *error) {
    Names files = {0};
    bool ok = folder_list(dataset->root, &files, error);
    for (int i = 0; i < files.count; i++)
        if (text_ends_with(files.items[i], ".csv") || text_ends_with(files.items[i], ".tsv"))
            names_take(paths, text_copy(files.items[i]));
    names_free(&files);
    return ok;
}

bool tags_read_sheets(const Dataset *dataset, const char *sheet, Tags *tags, Error *error) {
    Names paths = {0};
    if (sheet)
        names_take(&paths, text_copy(sheet));
    bool ok = sheet || list_sheets(dataset, &paths, error);
    Gathering gathering = {.dataset = dataset};
    if (paths.count)
        gathering.finder = sample_finder_create(dataset);
    Sheet *sheets = NEW(Sheet, paths.count);
    for (int i = 0; ok && i < paths.count; i++)
        ok = gather(&gathering, paths.items[i], sheet != NULL, &sheets[i], error);
    for (int i = 0; i < gathering.column_count; i++) {
        Column *column = &gathering.columns[i];
        Tag tag = tag_of_texts(column->name, column->texts, dataset->sample_count);
        tag.fault = column->fault;
        APPEND(tags->items, tags->count, tag);
        free(column->texts);
    }
    for (int i = 0; i < paths.count; i++)
        sheet_free(&sheets[i]);
    free(sheets);
    free(gathering.columns);
    sample_finder_free(&gathering.finder);
    names_free(&paths);
    return ok;
}
