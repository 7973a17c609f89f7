// Which of a folder's files are COCO, and of which splits.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <string.h>

// By its text rather than by parsing it, so that a COCO file that is cut off is reported and not passed over.
static bool looks_like_coco(const char *path) {
    static const char *const others[] = {"captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_"};
    for (int i = 0; i < COUNT_OF(others); i++)
        if (text_starts_with(path_name(path), others[i]))
            return false;
    Error ignored;
    char *text = text_ends_with(path, ".json") ? file_read_text(path, INT32_MAX, &ignored) : NULL;
    bool like = text ? strstr(text, "\"file_name\"") || strstr(text, "\"annotations\"") || !*text
                     : text_ends_with(path, ".json");
    free(text);
    return like;
}

// Labels of other kinds come first, so the images that only a COCO file labels are taken for backgrounds.
void coco_report_unread(Reading *reading, const Names *files) {
    bool unlabelled = false;
    for (int i = 0; i < reading->entry_count; i++)
        unlabelled |= !reading->entries[i].label_file;
    for (int i = 0; unlabelled && i < files->count; i++)
        if (json_label_format(files->items[i]) == FORMAT_NONE && looks_like_coco(files->items[i]))
            problem_add(reading->problems, WARNING_TWO_FORMATS, files->items[i], 0,
                        "is not read, since the folder has labels of another kind; to use it, give it as the data");
}

bool read_coco_files(Reading *reading, const char *folder, const Names *files, Error *error) {
    Names found[SPLIT_NONE + 1] = {0};
    for (int i = 0; i < files->count; i++)
        if (looks_like_coco(files->items[i])) {
            Split split = split_of_name(path_name(files->items[i]));
            split = split == SPLIT_NONE ? split_of_folders(path_below(folder, files->items[i])) : split;
            names_take(&found[split], text_copy(files->items[i]));
        }
    bool ok = true;
    // Beside a training file, a file of no split is the whole from which the splits were cut.
    Split last = found[SPLIT_TRAIN].count ? SPLIT_TEST : SPLIT_NONE;
    for (Split split = SPLIT_TRAIN; split <= SPLIT_NONE; split++) {
        for (int i = 0; ok && split <= last && i < found[split].count; i++)
            ok = read_coco(reading, found[split].items[i], split, error);
        for (int i = 0; split > last && i < found[split].count; i++)
            problem_add(reading->problems, WARNING_NO_SPLIT, found[split].items[i], 0,
                        "is not read, since its name is that of no split");
        names_free(&found[split]);
    }
    for (int i = 0; ok && !reading->class_source && i < files->count; i++) {
        const char *name = path_name(files->items[i]);
        if (strcmp(name, "_annotations.csv") == 0 || strcmp(name, "_annotations.txt") == 0)
            return FAIL(error, "%s: Roboflow's CSV and Keras labels are not read; export as YOLOv5, VOC or COCO",
                        files->items[i]);
        if (text_starts_with(name, "person_keypoints_"))
            return FAIL(error, "%s: COCO keypoints are not read from a folder; give this file as the data",
                        files->items[i]);
    }
    if (ok && !reading->class_source)
        return FAIL(error,
                    "%s: " NOTHING_IS_LABELLED " give the folder that holds both the images and their "
                    "VOC XML, YOLO txt or COCO JSON labels",
                    folder);
    return ok;
}
