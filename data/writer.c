#include "data/writer.h"

#include "base/escape.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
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
};

Writer *writer_open(const char *folder, const Dataset *dataset, const char *sheet, Error *error) {
    Writer *writer = NEW(Writer, 1);
    *writer = (Writer){.path = text_copy(folder), .dataset = dataset};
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
    tags_free(&writer->columns);
    label_folder_free(writer->folder);
    free(writer->path);
    free(writer);
}

// The name of a new file that is made from a sample. It lasts as long as the writer.
static const char *take_name(Writer *writer, int index, const char *suffix, const char *extension) {
    const Sample *sample = &writer->dataset->samples[index];
    char *folders = path_own_folders(sample->name), *own = path_stem(sample->name);
    char *stem = text_format("%s/%s%s%s", split_name(sample->split), folders, *folders ? "/" : "", own);
    char *name = label_folder_name(writer->folder, stem, suffix, extension);
#pragma omp critical(writer)
    APPEND(writer->files, writer->file_count, (Written){name, index});
    free(stem);
    free(folders);
    free(own);
    return name;
}

static bool copy_sample(Writer *writer, int index, Error *error) {
    const Sample *sample = &writer->dataset->samples[index];
    LabelledImage copy = {.name = take_name(writer, index, "", label_folder_extension(sample->name)),
                          .source = sample->path,
                          .width = sample->width,
                          .height = sample->height,
                          .labels = sample->labels,
                          .count = sample->label_count};
    return label_folder_add(writer->folder, &copy, error);
}

bool writer_copy_all(Writer *writer, Error *error) {
    int count = writer->dataset->sample_count;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        log_progress((double)i / count, "copying: %d of %d images", i, count);
        ok = writer->dataset->samples[i].split == SPLIT_NONE || copy_sample(writer, i, error);
    }
    log_progress_end();
    return ok;
}

bool writer_add(Writer *writer, int sample, const char *suffix, const Image *image, const Label *labels, int count,
                Error *error) {
    LabelledImage made = {.name = take_name(writer, sample, suffix, ".jpg"),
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
