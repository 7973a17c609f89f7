#include "data/dataset.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/groups.h"
#include "data/readers/description.h"
#include "data/readers/refusals.h"

#include <errno.h>
#include <omp.h>
#include <string.h>
#include <unistd.h>

static bool read_layout(Reading *reading, const char *path, Error *error) {
    if (access(path, R_OK) != 0)
        return FAIL(error, "%s: %s", path, strerror(errno));
    if (folder_exists(path))
        return read_folder(reading, path, error) &&
               (reading->entry_count || reading->problems->fault_count ||
                FAIL(error, "%s: holds no images; give the folder that holds both images and labels", path));
    if (text_ends_with(path, ".json"))
        return read_coco(reading, path, SPLIT_NONE, error);
    if (!is_description(path))
        return FAIL(error, "%s: is not a data set; give a folder, or a .data, .yaml or COCO .json file", path);
    Description description = {0};
    bool ok = description_parse(path, &description, error) &&
              description_follow(reading, path, &description, false, error) &&
              (reading->entry_count || reading->problems->fault_count ||
               FAIL(error, "%s: leads to no images; its 'train' must name a folder or a list of them", path));
    description_free(&description);
    return ok;
}

static void read_entry(Entry *entry, bool decode, Problems *all) {
    Problems own = {0}, *problems = &own;
    Error error;
    if (!image_inspect(entry->image, decode, &entry->header, &error))
        problem_add_error(problems, FAULT_IMAGE_BROKEN, &error);
    if (entry->format == FORMAT_VOC)
        read_voc(entry, problems);
    else if (entry->format == FORMAT_YOLO)
        read_yolo(entry, problems);
    else if (entry->format == FORMAT_NONE)
        problem_add(problems, WARNING_NO_LABEL, entry->image, 0, "has no label file");
    entry->refused |= own.fault_count > 0;
    problems_move(&own, all);
    if (entry->format != FORMAT_COCO && entry->mark_count) { // complete, so the room to grow is given back
        Mark *marks = duplicate(entry->marks, entry->mark_count, sizeof *marks);
        free(entry->marks);
        entry->marks = marks;
    }
}

static bool is_slow_to_decode(const Reading *reading) {
    size_t bytes = 0;
    for (int i = 0; i < reading->entry_count && bytes <= PROMPT_BYTES; i++)
        bytes += file_size(reading->entries[i].image);
    return bytes > PROMPT_BYTES;
}

static void read_entries(Reading *reading, DatasetOptions options) {
    bool trust_ends = options.promptly && is_slow_to_decode(reading);
    read_voc_prepare();
#pragma omp parallel for schedule(dynamic, 4)
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        bool decode = options.skip_bad || (options.decode_images && !(trust_ends && image_has_end(entry->image)));
        read_entry(entry, decode, reading->problems);
        if (omp_get_thread_num() == 0 && i % 256 == 0 && i)
            log_progress((double)i / reading->entry_count, "reading %d images", reading->entry_count);
    }
}

// Labelling tools do not show such a file either, so it is no background and no reason to refuse the set.
static bool is_bystander(Reading *reading, const Entry *entry) {
    bool bystander = !entry->label_file && image_awaits_conversion(entry->image);
    if (bystander)
        problem_add(reading->problems, WARNING_NO_LABEL, entry->image, 0,
                    "is left out instead, since images of its kind cannot be read");
    return bystander;
}

static void check_splits(Reading *reading, const char *path) {
    int images[SPLIT_NONE + 1] = {0}, labelled[SPLIT_NONE + 1] = {0};
    for (int i = 0; i < reading->entry_count; i++) {
        images[reading->entries[i].split]++;
        reading->found[reading->entries[i].split]++;
        labelled[reading->entries[i].split] += reading->entries[i].label_file != NULL;
    }
    for (Split split = SPLIT_TRAIN; split < SPLIT_TEST; split++)
        if (images[split] && !labelled[split])
            problem_add(reading->problems, FAULT_LAYOUT, path, 0,
                        "none of its %s images has a label; labels go beside the images, or in labels/ beside images/",
                        split_name(split));
    bool withheld = images[SPLIT_TEST] && !labelled[SPLIT_TEST];
    if (withheld)
        problem_add(reading->problems, WARNING_FOLDER_UNLABELLED, path, 0, "none of its test images has a label file");
    int kept = 0;
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        if ((withheld && entry->split == SPLIT_TEST) || is_bystander(reading, entry)) {
            entry_free(entry);
            continue;
        }
        if (entry->split == SPLIT_NONE && images[SPLIT_TRAIN])
            problem_add(reading->problems, WARNING_NO_SPLIT, entry->image, 0, "is in none of the splits");
        if (images[entry->split] == reading->entry_count) // one part is no split
            entry->split = SPLIT_NONE;
        reading->entries[kept++] = *entry;
    }
    reading->entry_count = kept;
}

// The innermost folder that holds every image and label file, as an absolute path.
static char *common_folder(const Reading *reading) {
    char *common = NULL;
    for (int i = 0; i < 2 * reading->entry_count; i++) {
        const char *file = i % 2 ? reading->entries[i / 2].label_file : reading->entries[i / 2].image;
        char *path = file ? path_absolute(reading->current, file) : NULL;
        while (path && (!common || !path_lies_within(common, path))) {
            char *outer = path_folder(common ? common : path);
            free(common);
            common = outer;
        }
        free(path);
    }
    return common;
}

static int compare_samples(const void *first, const void *second) {
    return strcmp(((const Sample *)first)->name, ((const Sample *)second)->name);
}

// Names start from `common`, so that they are the same whether a folder or its description was given.
static void add_samples(Reading *reading, const char *common, Dataset *dataset) {
    dataset->samples = NEW(Sample, reading->entry_count);
    for (int i = 0; i < reading->entry_count; i++) {
        Entry *entry = &reading->entries[i];
        if (entry->refused)
            continue;
        char *absolute = path_absolute(reading->current, entry->image);
        Sample sample = {.path = text_copy(entry->image),
                         .name = text_copy(path_below(common, absolute)),
                         .width = entry->header.width,
                         .height = entry->header.height,
                         .labels = NEW(Label, entry->mark_count),
                         .split = entry->split,
                         .coco_file = entry->format == FORMAT_COCO ? text_copy(entry->label_file) : NULL,
                         .coco_place = entry->coco_place};
        free(absolute);
        for (int j = 0; j < entry->mark_count && dataset->class_count; j++)
            sample.labels[sample.label_count++] = entry->marks[j].label;
        dataset->samples[dataset->sample_count++] = sample;
        entry_free(entry); // so that the next samples reuse its memory
        *entry = (Entry){0};
    }
    qsort(dataset->samples, dataset->sample_count, sizeof(Sample), compare_samples);
}

static void read_contents(Reading *reading, const char *path, DatasetOptions options, Dataset *dataset) {
    check_splits(reading, path);
    char *common = common_folder(reading);
    if (common && !folder_exists(path)) {
        free(dataset->root);
        // Lists may gather images from all over the disk, and that does not make the disk the data set.
        dataset->root = path_is_general(common) ? path_folder(reading->entries[0].image) : text_copy(common);
    }
    read_entries(reading, options);
    marks_settle(reading, options.labelled_on);
    classes_settle(reading, dataset);
    refusals_settle(reading);
    if (options.skip_bad)
        refusals_skip(reading, path);
    add_samples(reading, common, dataset);
    if (options.decode_images)
        twins_report(dataset, reading->problems);
    if (options.skip_bad)
        problems_skip(reading->problems);
    if (!dataset->class_count && !reading->problems->fault_count)
        problem_add(reading->problems, FAULT_LAYOUT, path, 0, "has no boxes and no class list; label some objects");
    dataset->base = common;
}

Dataset *dataset_inspect(const char *path, const DatasetOptions *options, Problems *problems) {
    Dataset *dataset = NEW(Dataset, 1);
    dataset->root = text_copy(path);
    Reading reading = {.current = getcwd(NULL, 0), .problems = problems};
    Error error;
    if (!reading.current)
        problem_add(problems, FAULT_LAYOUT, path, 0, "the current folder no longer exists; change to another");
    else if (!read_layout(&reading, path, &error))
        problem_add_error(problems, FAULT_LAYOUT, &error);
    else
        read_contents(&reading, path, options ? *options : (DatasetOptions){0}, dataset);
    problems_sort(problems);
    reading_free(&reading);
    return dataset;
}

Dataset *dataset_open(const char *path, const DatasetOptions *options, Error *error) {
    enum { EXAMPLES = 2 };
    Problems problems = {0};
    Dataset *dataset = dataset_inspect(path, options, &problems);
    if (problems.fault_count) {
        const char *remedy = problem_remedy(problems.items[0].kind);
        char *more = text_format(" (and %d more; 'espalier check' lists them)", problems.fault_count - 1);
        error_set(error, "%s%s%s%s%s", problems.items[0].text, remedy ? "; " : "", remedy ? remedy : "",
                  problems.fault_count > 1 ? more : "", problems_can_be_skipped(&problems) ? "; " SKIP_BAD_HINT : "");
        free(more);
        dataset_free(dataset);
        dataset = NULL;
    } else {
        problems_log(&problems, EXAMPLES);
        if (options && options->skipped)
            problems_copy_skipped(&problems, options->skipped);
    }
    problems_free(&problems);
    return dataset;
}

void dataset_free(Dataset *dataset) {
    if (!dataset)
        return;
    for (int i = 0; i < dataset->sample_count; i++) {
        free(dataset->samples[i].path);
        free(dataset->samples[i].name);
        free(dataset->samples[i].labels);
        free(dataset->samples[i].coco_file);
    }
    names_free(&(Names){dataset->class_names, dataset->class_count});
    free(dataset->samples);
    free(dataset->root);
    free(dataset->base);
    free(dataset);
}
