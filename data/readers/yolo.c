// YOLO text labels: a class number, then a centre and a size, or a polygon's points, as fractions of the image.
// A pose label has keypoints after its box.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <math.h>
#include <string.h>

// A box may hang over the edge, but a value beyond this is in pixels.
static const double LARGEST_FRACTION = 1.5;

typedef struct {
    double *values; // those after the class
    int count;
} Numbers;

// Errors here and below leave the file and the line to the caller.
static bool read_numbers(char *line, int *class_index, Numbers *numbers, Error *error) {
    enum { MOST_NUMBERS = 1000000 };
    // Commas part the fields only where points mark the decimals.
    const char *separators = strchr(line, '.') ? " \t;," : " \t;";
    char *rest, *field = strtok_r(line, separators, &rest);
    double number;
    if (!field || !read_coordinate(field, &number) || number < 0 || number >= MOST_CLASSES || number != floor(number))
        return FAIL(error, "'%.40s' is not a class number from 0 to %d; a line is 'class x y width height'",
                    field ? field : line, MOST_CLASSES - 1);
    *class_index = (int)number;
    while ((field = strtok_r(NULL, separators, &rest))) {
        if (!read_coordinate(field, &number))
            return FAIL(error, "'%.40s' is not a number; a line is 'class x y width height'", field);
        if (numbers->count == MOST_NUMBERS)
            return FAIL(error, "the line is over the limit of %d numbers; simplify the polygon", MOST_NUMBERS);
        APPEND(numbers->values, numbers->count, number);
    }
    return true;
}

static bool starts_with_box(Numbers numbers) {
    const double *v = numbers.values;
    for (int axis = 0; axis < 2; axis++)
        if (v[axis + 2] <= 0 || fabs(v[axis] - 0.5) + v[axis + 2] / 2 > 0.52)
            return false;
    return true;
}

// Whether the keypoints, of three numbers each, lie in the box. 0 0 is an unlabelled one.
static bool box_holds_points(Numbers numbers) {
    const double *v = numbers.values;
    for (int axis = 0; axis < 2; axis++)
        for (int i = 4; i < numbers.count; i += 3)
            if ((v[i] != 0 || v[i + 1] != 0) && fabs(v[i + axis] - v[axis]) > 0.6 * v[axis + 2])
                return false;
    return starts_with_box(numbers);
}

// Its diagonals have one middle, to a pixel or so.
static bool is_turned_box(Numbers numbers) {
    const double *v = numbers.values;
    return numbers.count == 8 && fabs(v[0] + v[4] - v[2] - v[6]) < 0.004 && fabs(v[1] + v[5] - v[3] - v[7]) < 0.004;
}

// The highest visibility if every third number after the box is one (0, 1 or 2), else -1.
static int highest_visibility(Numbers numbers) {
    int highest = -1;
    for (int i = 6; numbers.count % 3 == 1 && i < numbers.count; i += 3) {
        double flag = numbers.values[i];
        if (flag != 0 && flag != 1 && flag != 2)
            return -1;
        highest = GREATER(highest, (int)flag);
    }
    return highest;
}

#define NAME_THE_KIND "in data.yaml, write 'kpt_shape: [POINTS, 2 or 3]' for keypoints or 'task: segment' for polygons"

// Leaves a box's four numbers, or a polygon's.
static bool drop_keypoints(Numbers *numbers, int stated, Error *error) {
    enum { MOST_BY_CHANCE = 10 }; // a polygon that touches the image's edges has some zeros and ones
    if (numbers->count <= 4 || stated == KEYPOINTS_NONE)
        return true;
    if (stated != KEYPOINTS_UNKNOWN && numbers->count != 4 + stated)
        return FAIL(error, "%d numbers follow the class, but kpt_shape calls for %d; make them agree", numbers->count,
                    4 + stated);
    int highest = highest_visibility(*numbers);
    if (stated != KEYPOINTS_UNKNOWN || highest == 2 ||
        (highest >= 0 && (numbers->count % 2 || box_holds_points(*numbers))))
        numbers->count = 4;
    else if (highest >= 0 && numbers->count > MOST_BY_CHANCE)
        return FAIL(error, "the line may be a polygon or a box with keypoints; " NAME_THE_KIND);
    else if (numbers->count % 6 == 1)
        return FAIL(
            error,
            "the line may be a box with keypoints, or a polygon with a score; remove any score and, " NAME_THE_KIND);
    return true;
}

static bool make_box(Numbers numbers, const ImageHeader *header, Box *box, Error *error) {
    const double *v = numbers.values;
    if (numbers.count < 4 || numbers.count % 2)
        return FAIL(error,
                    "%d numbers follow the class; write 4 for a box (without a score, an angle or a track), or a "
                    "polygon's pairs",
                    numbers.count);
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (int i = 0; i < numbers.count; i++) {
        if (fabs(v[i]) > LARGEST_FRACTION)
            return FAIL(error, "%g is not a fraction of the image; write the centre and the size from 0 to 1", v[i]);
        low[i % 2] = fmin(low[i % 2], v[i]);
        high[i % 2] = fmax(high[i % 2], v[i]);
    }
    for (int axis = 0; numbers.count == 4 && axis < 2; axis++) {
        low[axis] = v[axis] - v[axis + 2] / 2;
        high[axis] = v[axis] + v[axis + 2] / 2;
    }
    *box = (Box){(float)(low[0] * header->width), (float)(low[1] * header->height), (float)(high[0] * header->width),
                 (float)(high[1] * header->height)};
    return true;
}

static void add_counts(LineCounts *sum, LineCounts more) {
    if (more.polygons)
        sum->polygon_size = !sum->polygons || sum->polygon_size == more.polygon_size ? more.polygon_size : -1;
    sum->boxes += more.boxes;
    sum->polygons += more.polygons;
    sum->pose_like += more.pose_like;
}

static bool parse_line(char *line, Entry *entry, Label *label, Error *error) {
    Numbers numbers = {0};
    bool ok = read_numbers(line, &label->class_index, &numbers, error);
    entry->lines.boxes += numbers.count == 4;
    ok = ok && drop_keypoints(&numbers, entry->keypoint_numbers, error) &&
         make_box(numbers, &entry->header, &label->box, error);
    if (ok && numbers.count > 4 && entry->keypoint_numbers == KEYPOINTS_UNKNOWN)
        add_counts(&entry->lines,
                   (LineCounts){0, 1, numbers.count, starts_with_box(numbers) && !is_turned_box(numbers)});
    free(numbers.values);
    return ok;
}

// Keypoints may lie anywhere, so in any one line they look like a polygon. But their lines all have one length and
// start with a box, as under half of polygons do.
void yolo_check_polygons(Reading *reading) {
    enum { MOST_STRAYS = 2 }; // so few polygons among plain boxes may have one length by chance
    LineCounts all = {0};
    const Entry *first = NULL;
    for (int i = 0; i < reading->entry_count; i++) {
        add_counts(&all, reading->entries[i].lines);
        if (!first && all.polygons)
            first = &reading->entries[i];
    }
    if (first && all.polygon_size > 0 && all.pose_like > all.polygons / 2 &&
        (all.polygons > MOST_STRAYS || all.polygons >= all.boxes))
        problem_add(reading->problems, FAULT_LAYOUT, first->label_file, 0,
                    "lines of %d numbers, here and in the other labels, may be polygons or boxes with "
                    "keypoints; " NAME_THE_KIND,
                    all.polygon_size + 1);
}

bool starts_like_yolo(const char *path) {
    char start[32] = "";
    size_t size = file_read_part(path, 0, start, sizeof start - 1);
    return size && strspn(start, "0123456789.,-e \t\r\n") == size && strchr(start, ' ') && strpbrk(start, ".,");
}

void read_yolo(Entry *entry, Problems *problems) {
    enum { MOST_BAD_LINES = 20 };
    Error error;
    char *text = file_read_text(entry->label_file, LABEL_FILE_LIMIT, &error), *rest = text, *line;
    bool ok = text != NULL;
    for (int number = 1, bad = 0; ok && bad < MOST_BAD_LINES && (line = text_next_line(&rest)); number++) {
        line[strcspn(line, "#")] = 0;
        line = text_trim(text_plain_spaces(line));
        Mark mark = {.line = number};
        if (!*line)
            continue;
        if (parse_line(line, entry, &mark.label, &error)) {
            ok = entry_add_mark(entry, mark, &error);
        } else {
            problem_add(problems, FAULT_LABEL_BROKEN, entry->label_file, number, "%s", error.message);
            bad++;
        }
    }
    if (!ok)
        problem_add_error(problems, FAULT_LABEL_BROKEN, &error);
    free(text);
}
