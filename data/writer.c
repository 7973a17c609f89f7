#include "data/writer.h"

#include "base/escape.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/copies.h"
#include "data/label_folder.h"
#include "data/readers/paths.h"
#include "data/split.h"

#include <glib.h>
#include <string.h>

typedef struct {
    char *name; // below the folder
    int sample;
} Written;

struct Writer {
    char *path;
    LabelFolder *folder;
    const Dataset *dataset;
    Tags columns;
    Written *files;
    int file_count;
    const char **names; // of each sample's own file, once it has been copied; they belong to `files`
};

Writer *writer_open(const char *folder, const Dataset *dataset, const char *sheet, Error *error) {
    Writer *writer = NEW(Writer, 1);
    *writer =
        (Writer){.path = text_copy(folder), .dataset = dataset, .names = NEW(const char *, dataset->sample_count)};
    bool ok = dataset_check_output(dataset, folder, error) && tags_read_sheets(dataset, sheet, &writer->columns, error);
    for (const Tag *tag = writer->columns.items; ok && tag < writer->columns.items + writer->columns.count; tag++)
        if (tag->fault)
            log_warning("the column '%s' is not carried over: %s", tag->name, tag->fault);
    LabelScheme scheme = {LABELS_VOC, dataset->class_names, dataset->class_count, .whole_or_none = true};
    writer->folder = ok ? label_folder_open(folder, &scheme, error) : NULL;
    if (writer->folder)
        return writer;
    writer_free(writer);
    return NULL;
}

void writer_free(Writer *writer) {
    if (!writer)
        return;
    for (int i = 0; i < writer->file_count; i++)
        free(writer->files[i].name);
    free(writer->files);
    free(writer->names);
    tags_free(&writer->columns);
    label_folder_free(writer->folder);
    free(writer->path);
    free(writer);
}

// The name of a new file that is made from a sample. It lasts as long as the writer. Frees the stem.
static const char *take_name(Writer *writer, int index, char *stem, const char *extension) {
    char *name = label_folder_name(writer->folder, stem, "", extension);
#pragma omp critical(writer)
    APPEND(writer->files, writer->file_count, (Written){name, index});
    free(stem);
    return name;
}

// An original may have been renamed for a namesake, and its copies must still lead to it.
static const char *name_after(Writer *writer, int index, int original, const char *suffix, const char *extension) {
    const char *name = writer->names[original];
    return take_name(writer, index, text_format("%.*s%s", (int)(strrchr(name, '.') - name), name, suffix), extension);
}

static const char *name_sample(Writer *writer, int index, int original) {
    const Sample *sample = &writer->dataset->samples[index], *source = &writer->dataset->samples[original];
    const char *extension = label_folder_extension(sample->name), *name;
    char *folders = path_own_folders(sample->name), *own = path_stem(sample->name), *start = path_stem(source->name);
    if (original != index && source->split == sample->split)
        name = name_after(writer, index, original, own + strlen(start), extension);
    else
        name = take_name(writer, index,
                         text_format("%s/%s%s%s", split_name(sample->split), folders, *folders ? "/" : "", own),
                         extension);
    free(folders);
    free(own);
    free(start);
    return name;
}

static bool copy_sample(Writer *writer, int index, int original, Error *error) {
    const Sample *sample = &writer->dataset->samples[index];
    writer->names[index] = name_sample(writer, index, original);
    LabelledImage copy = {.name = writer->names[index],
                          .source = sample->path,
                          .width = sample->width,
                          .height = sample->height,
                          .labels = sample->labels,
                          .count = sample->label_count};
    return label_folder_add(writer->folder, &copy, error);
}

bool writer_copy_all(Writer *writer, Error *error) {
    int count = writer->dataset->sample_count, done = 0, *originals = copies_find_originals(writer->dataset);
    bool ok = true;
    for (int copies = 0; copies < 2; copies++) // the originals first
        for (int i = 0; ok && i < count; i++) {
            if ((originals[i] != i) != copies)
                continue;
            log_progress((double)done / count, "copying: %d of %d images", done, count);
            done++;
            ok = writer->dataset->samples[i].split == SPLIT_NONE || copy_sample(writer, i, originals[i], error);
        }
    free(originals);
    log_progress_end();
    return ok;
}

bool writer_add(Writer *writer, int sample, const char *suffix, const Image *image, const Label *labels, int count,
                Error *error) {
    LabelledImage made = {.name = name_after(writer, sample, sample, suffix, ".jpg"),
                          .picture = image,
                          .width = image->width,
                          .height = image->height,
                          .labels = labels,
                          .count = count};
    return label_folder_add(writer->folder, &made, error);
}

static void append_cell(GString *sheet, const char *before, const char *text) {
    char *cell = escape_csv(text);
    g_string_append_printf(sheet, "%s%s", before, cell);
    free(cell);
}

static int compare_files(const void *first, const void *second) {
    return strcmp(((const Written *)first)->name, ((const Written *)second)->name);
}

static bool write_tags(Writer *writer, Error *error) {
    const Tag *first = writer->columns.items, *end = first + writer->columns.count;
    qsort(writer->files, (size_t)writer->file_count, sizeof(Written), compare_files);
    GString *sheet = g_string_new("file");
    for (const Tag *tag = first; tag < end; tag++)
        if (!tag->fault)
            append_cell(sheet, ",", tag->name);
    for (const Written *file = writer->files; file < writer->files + writer->file_count; file++) {
        append_cell(sheet, "\n", file->name);
        for (const Tag *tag = first; tag < end; tag++)
            if (!tag->fault)
                append_cell(sheet, ",",
                            tag->of_sample[file->sample] == UNTAGGED ? "" : tag->values[tag->of_sample[file->sample]]);
    }
    g_string_append_c(sheet, '\n');
    char *path = path_join(writer->path, "tags.csv");
    bool ok = file_write(path, sheet->str, sheet->len, error);
    free(path);
    g_string_free(sheet, true);
    return ok;
}

bool writer_finish(Writer *writer, Error *error) {
    return (!writer->columns.count || write_tags(writer, error)) && label_folder_finish(writer->folder, error);
}
