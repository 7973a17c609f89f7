// A data set while it is read. A layout's reader finds the images and their label files; a format's reader turns a
// label file into marks; marks_settle and classes_settle then apply the rules that all formats share.
#pragma once
#include "data/codec.h"
#include "data/readers/spellings.h"
#include "data/table.h"

#include <stddef.h>

enum { MOST_MARKS = 100000, LABEL_FILE_LIMIT = 64 << 20 };

typedef enum {
    FORMAT_NONE,
    FORMAT_VOC,
    FORMAT_YOLO,
    FORMAT_COCO,
    FORMAT_CVAT,
    FORMAT_CREATEML,
    FORMAT_LABELME
} LabelFormat;

// What follows a box in a YOLO line: a count of keypoints' numbers, or one of these.
enum { KEYPOINTS_UNKNOWN = 0, KEYPOINTS_NONE = -1 };

// A box as its file has it.
typedef struct {
    Label label; // its class_index is a place in the class list, unless it has a name
    char *name;
    int line;
} Mark;

// Of YOLO labels whose kind no description states.
typedef struct {
    int boxes;                  // lines of four numbers
    int polygons, polygon_size; // lines read as polygons, and the numbers in each; -1 if they differ
    int pose_like;              // those of them that would also make a box with keypoints
} LineCounts;

typedef struct {
    char *image, *label_file; // both open from the current folder
    LabelFormat format;
    int coco_place; // among its COCO file's images
    Split split;
    ImageHeader header;                 // zero if the image is unreadable
    double stated_width, stated_height; // what the label says; zero if nothing
    Mark *marks;
    int mark_count;
    bool refused;         // it has a fault, so its marks may be incomplete
    int keypoint_numbers; // as the description states
    LineCounts lines;
} Entry;

typedef struct {
    char *current; // the current folder
    Problems *problems;
    Entry *entries;
    int entry_count;
    int found[SPLIT_NONE + 1], missing[SPLIT_NONE + 1]; // of the images that each split lists
    Table images;                                       // from an absolute path to its entry
    Names classes;
    Names favoured;     // the first of the classes, if no file lists them
    char *class_source; // the file that lists them; NULL if none does
} Reading;

void reading_free(Reading *reading); // but not its problems

// The image's entry, which is added if it is new. The pointer lasts until the next call.
Entry *reading_entry(Reading *reading, const char *image);

// The entry of an image that a file of many images' labels names, now with that file as its label. NULL if the image
// is missing or has a label already, which is reported. It is looked for near the file, first in `subset`.
Entry *reading_claim(Reading *reading, Spellings *spellings, const char *path, int line, const char *subset,
                     const char *name, LabelFormat format);

// Puts an entry in a split, unless it is in another: then it is counted in `*overlap`.
void entry_set_split(Entry *entry, Split split, int *overlap);
void reading_report_overlap(Reading *reading, const char *source, int overlap);
void reading_report_empty(Reading *reading, const char *source, Split split); // a list or folder without images

// Takes over the mark's name, also on failure.
bool entry_add_mark(Entry *entry, Mark mark, Error *error);
bool marks_check_count(const char *path, size_t marks, Error *error);
void entry_free(Entry *entry);

// Layouts. An Error stops the reading; lesser problems are gathered.
bool read_folder(Reading *reading, const char *folder, Error *error);
bool read_coco(Reading *reading, const char *path, Split split, Error *error);
bool read_coco_files(Reading *reading, const char *folder, const Names *files, Error *error); // those that are COCO
void coco_report_unread(Reading *reading, const Names *files);

bool is_cvat(const char *path);
bool read_cvat(Reading *reading, const char *path, Error *error);

LabelFormat json_label_format(const char *path); // CreateML, LabelMe or none, by how the file starts
void read_createml(Reading *reading, const char *path, Entry *paired); // without an entry, by the names in it

// Gives the entries their label files from among `files`, which lie under `folder`.
void pair_labels(Reading *reading, const char *folder, const Names *files);

// Assigns the entries' splits from the lists among `files`.
void read_split_lists(Reading *reading, const char *folder, const Names *files);

// Formats of one file an image. They are thread-safe once read_voc_prepare has run; YOLO needs the entry's header.
void read_voc_prepare(void);
void read_voc(Entry *entry, Problems *problems);
void read_yolo(Entry *entry, Problems *problems);

bool starts_like_yolo(const char *path);
void yolo_check_polygons(Reading *reading); // refuses them if, as a whole, they may be boxes with keypoints

Box box_of_centre(double x, double y, double width, double height);
Box box_around_turned(Box box, double radians); // turned about its centre

bool read_flag(const char *text); // 1, true or yes

// A number with a decimal point or comma. It changes `text`.
bool read_coordinate(char *text, double *number);

bool is_class_list(const char *path);
bool class_list_read(const char *path, Names *names, Error *error);

// Takes over a class list. All of a data set's lists must agree.
void classes_offer(Reading *reading, const char *source, Names *names);

// Leaves every mark upright, in order and inside its image, or drops it.
void marks_settle(Reading *reading, LabelledOn labelled_on);

// Fills the data set's class names and makes each mark's class_index one of them, or -1.
void classes_settle(Reading *reading, Dataset *dataset);
