// YOLO text labels: a class number, then a centre and a size, or a polygon's points, as fractions of the image.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"

#include <math.h>
#include <string.h>

// A box may hang over the edge, but a value beyond this is in pixels.
static const double LARGEST_FRACTION = 1.5;

// Errors here leave the file and the line to the caller.
static bool parse_line(char *line, const ImageHeader *header, Label *label, Error *error) {
    // Commas part the fields only where points mark the decimals.
    const char *separators = strchr(line, '.') ? " \t;," : " \t;";
    char *rest, *field = strtok_r(line, separators, &rest);
    double number, values[4] = {0}, low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    if (!field || !read_coordinate(field, &number) || number < 0 || number >= MOST_CLASSES || number != floor(number))
        return FAIL(error, "'%.40s' is not a class number from 0 to %d; a line is 'class x y width height'",
                    field ? field : line, MOST_CLASSES - 1);
    label->class_index = (int)number;
    int count = 0;
    for (; (field = strtok_r(NULL, separators, &rest)); count++) {
        if (!read_coordinate(field, &number))
            return FAIL(error, "'%.40s' is not a number; a line is 'class x y width height'", field);
        if (fabs(number) > LARGEST_FRACTION)
            return FAIL(error, "%.40s is not a fraction of the image; write the centre and the size from 0 to 1",
                        field);
        if (count < 4)
            values[count] = number;
        low[count % 2] = fmin(low[count % 2], number);
        high[count % 2] = fmax(high[count % 2], number);
    }
    if (count < 4 || count % 2)
        return FAIL(error, "%d numbers follow the class; write 4 for a box (without a score), or a polygon's pairs",
                    count);
    for (int axis = 0; count == 4 && axis < 2; axis++) {
        low[axis] = values[axis] - values[axis + 2] / 2;
        high[axis] = values[axis] + values[axis + 2] / 2;
    }
    label->box = (Box){(float)(low[0] * header->width), (float)(low[1] * header->height),
                       (float)(high[0] * header->width), (float)(high[1] * header->height)};
    return true;
}

void read_yolo(Entry *entry, Problems *problems) {
    enum { MOST_BAD_LINES = 20 };
    Error error;
    char *text = file_read_text(entry->label_file, LABEL_FILE_LIMIT, &error), *rest = text, *line;
    bool ok = text != NULL;
    for (int number = 1, bad = 0; ok && bad < MOST_BAD_LINES && (line = text_next_line(&rest)); number++) {
        line[strcspn(line, "#")] = 0;
        line = text_trim(line);
        Mark mark = {.line = number};
        if (!*line)
            continue;
        if (parse_line(line, &entry->header, &mark.label, &error)) {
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
