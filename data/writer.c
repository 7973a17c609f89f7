#include "data/writer.h"

#include "base/escape.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/readers/paths.h"
#include "data/split.h"
#include "data/table.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    char *name; // below the folder
    int sample;
} Written;

struct Writer {
    char *folder;
    const Dataset *dataset;
    Tags columns;
    Table stems; // that are taken, in lower case
    Written *files;
    int file_count;
};

static bool write_text(const Writer *writer, const char *name, GString *text, Error *error) {
    char *path = path_join(writer->folder, name);
    bool ok = file_write(path, text->str, text->len, error);
    free(path);
    g_string_free(text, true);
    return ok;
}

// Waiting for the disk after each of thousands of files would take ten times as long; writer_finish waits once.
static bool write_unflushed(const char *path, const void *bytes, size_t size, Error *error) {
    GError *failure = NULL;
    bool ok = g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0666, &failure) ||
              FAIL(error, "%s: cannot be written: %s", path, failure->message);
    g_clear_error(&failure);
    return ok;
}

static bool flush_folder(const char *folder, Error *error) {
    int handle = open(folder, O_RDONLY | O_CLOEXEC);
    bool ok = (handle >= 0 && syncfs(handle) == 0) || FAIL(error, "%s: cannot be written: %s", folder, strerror(errno));
    if (handle >= 0)
        close(handle);
    return ok;
}

Writer *writer_open(const char *folder, const Dataset *dataset, const char *sheet, Error *error) {
    Writer *writer = NEW(Writer, 1);
    *writer = (Writer){.folder = text_copy(folder), .dataset = dataset};
    bool ok = dataset_check_output(dataset, folder, error) && folder_check_empty(folder, error) &&
              tags_read_sheets(dataset, sheet, &writer->columns, error);
    for (const Tag *tag = writer->columns.items; ok && tag < writer->columns.items + writer->columns.count; tag++)
        if (tag->fault)
            log_warning("the column '%s' is not carried over: %s", tag->name, tag->fault);
    // An empty class list is a fault, so a set that was left half written cannot be taken for a whole one.
    if (ok && folder_create(folder, error) && write_text(writer, "classes.txt", g_string_new(NULL), error))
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
    table_free(&writer->stems);
    tags_free(&writer->columns);
    free(writer->folder);
    free(writer);
}

// The new file's path. Namesakes from different splits or with different extensions can meet, and the later gets a
// letter, since a number would make it look like a tile of the first.
static char *take_path(Writer *writer, int index, const char *suffix, const char *extension) {
    const Sample *sample = &writer->dataset->samples[index];
    char *folders = path_own_folders(sample->name), *own = path_stem(sample->name), *name = NULL;
#pragma omp critical(writer)
    for (int turn = 0; !name; turn++) {
        char *mark = turn ? text_format("-%d%c", 1 + (turn - 1) / 25, 'b' + (turn - 1) % 25) : text_copy("");
        char *stem =
            text_format("%s/%s%s%s%s%s", split_name(sample->split), folders, *folders ? "/" : "", own, mark, suffix);
        char *lower = text_lower(stem);
        if (table_add(&writer->stems, lower, writer->file_count) == writer->file_count) {
            name = text_format("%s%s", stem, extension);
            APPEND(writer->files, writer->file_count, (Written){name, index});
        }
        free(lower);
        free(stem);
        free(mark);
    }
    free(folders);
    free(own);
    return path_join(writer->folder, name);
}

static void append_element(GString *xml, const char *indent, const char *name, const char *text) {
    char *valid = g_utf8_make_valid(text, -1), *escaped = g_markup_escape_text(valid, -1);
    g_string_append_printf(xml, "%s<%s>%s</%s>\n", indent, name, escaped, name);
    g_free(escaped);
    g_free(valid);
}

// VOC has no crowds. Other tools take one for a difficult object, which is the nearest thing.
static void append_object(GString *xml, const Label *label, const char *name) {
    g_string_append(xml, "\t<object>\n");
    append_element(xml, "\t\t", "name", name);
    g_string_append_printf(xml,
                           "\t\t<difficult>%d</difficult>\n%s%s\t\t<bndbox>\n\t\t\t<xmin>%.9g</xmin>\n"
                           "\t\t\t<ymin>%.9g</ymin>\n\t\t\t<xmax>%.9g</xmax>\n\t\t\t<ymax>%.9g</ymax>\n"
                           "\t\t</bndbox>\n\t</object>\n",
                           label->difficult || label->crowd, label->occluded ? "\t\t<occluded>1</occluded>\n" : "",
                           label->crowd ? "\t\t<crowd>1</crowd>\n" : "", label->box.left, label->box.top,
                           label->box.right, label->box.bottom);
}

// `sample` is the new image.
static bool write_labels(const Dataset *dataset, const Sample *sample, Error *error) {
    GString *xml = g_string_new("<annotation>\n");
    append_element(xml, "\t", "filename", path_name(sample->path));
    g_string_append_printf(xml,
                           "\t<size>\n\t\t<width>%d</width>\n\t\t<height>%d</height>\n\t\t<depth>3</depth>\n"
                           "\t</size>\n",
                           sample->width, sample->height);
    for (int i = 0; i < sample->label_count; i++)
        append_object(xml, &sample->labels[i], dataset->class_names[sample->labels[i].class_index]);
    g_string_append(xml, "</annotation>\n");
    char *folder = path_folder(sample->path);
    char *path = text_format("%.*s.xml", (int)(strrchr(sample->path, '.') - sample->path), sample->path);
    bool ok = folder_create(folder, error) && write_unflushed(path, xml->str, xml->len, error);
    free(path);
    free(folder);
    g_string_free(xml, true);
    return ok;
}

static bool copy_sample(Writer *writer, int index, Error *error) {
    Sample copy = writer->dataset->samples[index];
    size_t size;
    void *bytes = file_read(copy.path, SIZE_MAX - 1, &size, error);
    copy.path = take_path(writer, index, "", image_is_named(copy.name) ? strrchr(copy.name, '.') : ".jpg");
    bool ok = bytes && write_labels(writer->dataset, &copy, error) && write_unflushed(copy.path, bytes, size, error);
    free(copy.path);
    free(bytes);
    return ok;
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
    Sample made = {.path = take_path(writer, sample, suffix, ".jpg"),
                   .width = image->width,
                   .height = image->height,
                   .labels = (Label *)labels,
                   .label_count = count};
    bool ok = write_labels(writer->dataset, &made, error) && image_write(made.path, image, error);
    free(made.path);
    return ok;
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
    return write_text(writer, "tags.csv", g_string_append_c(sheet, '\n'), error);
}

bool writer_finish(Writer *writer, Error *error) {
    if (!flush_folder(writer->folder, error) || (writer->columns.count && !write_tags(writer, error)))
        return false;
    GString *classes = g_string_new(NULL);
    for (int i = 0; i < writer->dataset->class_count; i++)
        g_string_append_printf(classes, "%s\n", writer->dataset->class_names[i]);
    return write_text(writer, "classes.txt", classes, error);
}
