// A data set while it is read. A layout's reader finds the images and their label files; a format's reader turns a
// label file into marks; marks_settle and classes_settle then apply the rules that all formats share.
#pragma once
#include "data/codec.h"
#include "data/readers/paths.h"
#include "data/table.h"

enum { MOST_MARKS = 100000, LABEL_FILE_LIMIT = 64 << 20 };

typedef enum { FORMAT_NONE, FORMAT_VOC, FORMAT_YOLO, FORMAT_COCO } LabelFormat;

// A box as its file has it.
typedef struct {
    Label label; // its class_index is a place in the class list, unless it has a name
    char *name;
    int line;
} Mark;

typedef struct {
    char *image, *label_file; // both open from the current folder
    LabelFormat format;
    int coco_place; // among its COCO file's images
    Split split;
    ImageHeader header;                 // zero if the image is unreadable
    double stated_width, stated_height; // what the label says; zero if nothing
    Mark *marks;
    int mark_count;
    bool refused; // it has a fault, so its marks may be incomplete
} Entry;

typedef struct {
    char *current; // the current folder
    Problems *problems;
    Entry *entries;
    int entry_count;
    Table images; // from an absolute path to its entry
    Names classes;
    char *class_source; // the file that lists them; NULL if none does
} Reading;

// The image's entry, which is added if it is new. The pointer lasts until the next call.
Entry *reading_entry(Reading *reading, const char *image);

// Puts an entry in a split, unless it is in another: then it is counted in `*overlap`.
void entry_set_split(Entry *entry, Split split, int *overlap);
void reading_report_overlap(Reading *reading, const char *source, int overlap);

// Takes over the mark's name, also on failure.
bool entry_add_mark(Entry *entry, Mark mark, Error *error);
void entry_free(Entry *entry);

// Layouts. An Error stops the reading; lesser problems are gathered.
bool read_folder(Reading *reading, const char *folder, Error *error);
bool read_coco(Reading *reading, const char *path, Error *error);
bool read_coco_files(Reading *reading, const char *folder, const Names *files, Error *error); // those that are COCO

// Gives the entries their label files from among `files`, which lie under `folder`.
void pair_labels(Reading *reading, const char *folder, const Names *files);

// Assigns the entries' splits from the lists among `files`.
void read_split_lists(Reading *reading, const char *folder, const Names *files);

// Formats of one file an image. They are thread-safe once read_voc_prepare has run; YOLO needs the entry's header.
void read_voc_prepare(void);
void read_voc(Entry *entry, Problems *problems);
void read_yolo(Entry *entry, Problems *problems);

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
