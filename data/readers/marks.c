// The rules for boxes that all label formats share: which frame they were drawn in, and what is dropped or clipped.
#include "base/box.h"
#include "base/memory.h"
#include "data/readers/reading.h"

#include <glib.h>
#include <math.h>

const char *const labelled_on_names[] = {
    [LABELLED_ON_AUTO] = "auto", [LABELLED_ON_UPRIGHT] = "upright", [LABELLED_ON_STORED] = "stored"};

// LabelImg showed the stored pixels up to 1.8.3 and the upright picture since; only the stated size tells which.
typedef enum { FRAME_UPRIGHT, FRAME_STORED, FRAME_EITHER, FRAME_NEITHER } Frame;

static bool states_size(const Entry *entry) {
    return entry->stated_width > 0 && entry->stated_height > 0;
}

static bool fits(const Entry *entry, int width, int height) {
    if (states_size(entry))
        return lround(entry->stated_width) == width && lround(entry->stated_height) == height;
    for (int i = 0; i < entry->mark_count; i++) {
        Box box = entry->marks[i].label.box;
        if (fmaxf(box.left, box.right) > (float)width + 1 || fmaxf(box.top, box.bottom) > (float)height + 1)
            return false;
    }
    return true;
}

static Frame frame_of(const Entry *entry) {
    const ImageHeader *header = &entry->header;
    if (entry->format == FORMAT_YOLO)
        return header->orientation == 1 ? FRAME_UPRIGHT : FRAME_EITHER;
    bool upright = fits(entry, header->width, header->height);
    bool stored = header->orientation >= 5 ? fits(entry, header->height, header->width) : upright;
    if (!upright && !stored && states_size(entry))
        return FRAME_NEITHER;
    if (header->orientation == 1)
        return FRAME_UPRIGHT;
    if (upright == stored)
        return FRAME_EITHER;
    return upright ? FRAME_UPRIGHT : FRAME_STORED;
}

// `old_tool` is an image of the set whose label is known to ignore the rotation, if there is one.
static bool settle_doubt(const Entry *entry, const char *old_tool, Problems *problems) {
    const ImageHeader *header = &entry->header;
    if (old_tool)
        problem_add(problems, FAULT_EXIF, entry->label_file, 0,
                    "%s has EXIF orientation %d, the label fits it either way, and that of %s ignores EXIF",
                    entry->image, header->orientation, old_tool);
    else if (entry->format != FORMAT_YOLO && !states_size(entry))
        problem_add(problems, FAULT_EXIF, entry->label_file, 0,
                    "%s has EXIF orientation %d, and the label gives no size to tell how it was shown", entry->image,
                    header->orientation);
    else {
        problem_add(problems, WARNING_EXIF_ASSUMED, entry->label_file, 0, "%s has EXIF orientation %d", entry->image,
                    header->orientation);
        return true;
    }
    return false;
}

// YOLO's fractions were read as those of the upright picture, whose sides may be the stored ones exchanged.
static void turn_marks(Entry *entry) {
    const ImageHeader *header = &entry->header;
    bool exchanged = entry->format == FORMAT_YOLO && header->orientation >= 5;
    double aspect = exchanged ? (double)header->width / header->height : 1;
    for (int i = 0; i < entry->mark_count; i++) {
        Box box = entry->marks[i].label.box;
        Box stored = {(float)(box.left / aspect), (float)(box.top * aspect), (float)(box.right / aspect),
                      (float)(box.bottom * aspect)};
        entry->marks[i].label.box = box_turn_upright(stored, header);
    }
}

// What a label shows comes before what the user says of the set, which may have been labelled with several tools.
static bool settle_frame(Entry *entry, LabelledOn labelled_on, const char *old_tool, Problems *problems) {
    const ImageHeader *header = &entry->header;
    Frame frame = frame_of(entry), said = labelled_on == LABELLED_ON_STORED ? FRAME_STORED : FRAME_UPRIGHT;
    if (frame == FRAME_NEITHER) {
        problem_add(problems, FAULT_SIZE, entry->label_file, 0, "is for an image of %g x %g, but %s is %d x %d",
                    entry->stated_width, entry->stated_height, entry->image, header->width, header->height);
        return false;
    }
    if (frame == FRAME_EITHER && labelled_on == LABELLED_ON_AUTO)
        return settle_doubt(entry, old_tool, problems);
    if (frame == FRAME_EITHER)
        frame = said;
    if (frame != said && header->orientation != 1)
        problem_add(problems, labelled_on == LABELLED_ON_AUTO ? WARNING_EXIF_TURNED : WARNING_EXIF_OVERRULED,
                    entry->label_file, 0, "%s has EXIF orientation %d", entry->image, header->orientation);
    if (frame == FRAME_STORED)
        turn_marks(entry);
    else if (entry->format == FORMAT_VOC && !states_size(entry))
        problem_add(problems, WARNING_SIZE_ABSENT, entry->label_file, 0, "its <size> is zero or missing");
    return true;
}

static void report_box(const Entry *entry, const Mark *mark, ProblemKind kind, const char *state, Problems *problems) {
    Box box = mark->label.box;
    problem_add(problems, kind, entry->label_file, mark->line, "the box from (%g, %g) to (%g, %g) %s (%d x %d)",
                box.left, box.top, box.right, box.bottom, state, entry->header.width, entry->header.height);
}

static bool settle_box(Entry *entry, Mark *mark, Problems *problems) {
    Box given = mark->label.box;
    Box box = {fminf(given.left, given.right), fminf(given.top, given.bottom), fmaxf(given.left, given.right),
               fmaxf(given.top, given.bottom)};
    Box inside = box_clip(box, entry->header.width, entry->header.height);
    if (box_area(box) == 0) {
        report_box(entry, mark, WARNING_BOX_EMPTY, "covers none of the image", problems);
        return false;
    }
    if (box_area(inside) == 0) {
        report_box(entry, mark, FAULT_BOX_OUTSIDE, "is outside the image", problems);
        entry->refused = true;
        return false;
    }
    if (given.left > given.right || given.top > given.bottom)
        report_box(entry, mark, WARNING_BOX_REVERSED, "runs backwards in the image", problems);
    if (box_area(inside) < box_area(box) / 2)
        report_box(entry, mark, WARNING_BOX_CLIPPED, "is mostly outside the image", problems);
    mark->label.box = inside;
    return true;
}

static gboolean marks_equal(gconstpointer first, gconstpointer second) {
    const Mark *a = first, *b = second;
    Box one = a->label.box, other = b->label.box;
    return one.left == other.left && one.top == other.top && one.right == other.right && one.bottom == other.bottom &&
           a->label.class_index == b->label.class_index && a->label.difficult == b->label.difficult &&
           g_strcmp0(a->name, b->name) == 0;
}

static guint hash_mark(gconstpointer item) {
    const Mark *mark = item;
    Box box = mark->label.box;
    const float corners[] = {box.left, box.top, box.right, box.bottom};
    guint hash = mark->name ? g_str_hash(mark->name) : (guint)mark->label.class_index;
    for (int i = 0; i < COUNT_OF(corners); i++)
        hash = hash * 1000003 + (guint)(corners[i] * 1024);
    return hash;
}

static bool is_repeated(const Entry *entry, const Mark *mark, GHashTable *seen, Problems *problems) {
    bool repeated = g_hash_table_contains(seen, mark);
    if (repeated)
        report_box(entry, mark, WARNING_BOX_REPEATED, "is already in the image", problems);
    return repeated;
}

static void settle_entry(Entry *entry, LabelledOn labelled_on, const char *old_tool, Problems *problems) {
    bool usable = entry->header.width && settle_frame(entry, labelled_on, old_tool, problems);
    entry->refused |= !usable;
    GHashTable *seen = g_hash_table_new(hash_mark, marks_equal);
    int kept = 0;
    for (int i = 0; i < entry->mark_count; i++) {
        Mark *mark = &entry->marks[i];
        // COCO's own scoring counts a repeated box twice, and ours must agree with it.
        if (usable && settle_box(entry, mark, problems) &&
            (entry->format == FORMAT_COCO || !is_repeated(entry, mark, seen, problems))) {
            entry->marks[kept] = *mark;
            g_hash_table_add(seen, &entry->marks[kept++]);
        } else {
            free(mark->name);
        }
    }
    entry->mark_count = kept;
    g_hash_table_destroy(seen);
}

void marks_settle(Reading *reading, LabelledOn labelled_on) {
    yolo_check_polygons(reading);
    const char *old_tool = NULL;
    for (int i = 0; i < reading->entry_count && !old_tool; i++)
        if (reading->entries[i].header.width && frame_of(&reading->entries[i]) == FRAME_STORED)
            old_tool = reading->entries[i].image;
#pragma omp parallel for schedule(dynamic, 64)
    for (int i = 0; i < reading->entry_count; i++)
        if (reading->entries[i].mark_count)
            settle_entry(&reading->entries[i], labelled_on, old_tool, reading->problems);
}
