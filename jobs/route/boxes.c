#include "jobs/route/boxes.h"

#include "base/escape.h"
#include "base/log.h"
#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

enum { LARGEST_RECORD = 16 << 20, LARGEST_SIDE = 1 << 20, MOST_WARNINGS = 8 };

static const RouteRole ROLES[] = {ROLE_NONE, ROLE_TRUNK, ROLE_OBSTACLE};

bool boxes_open(BoxReader *reader, const char *path, Error *error) {
    bool piped = strcmp(path, "-") == 0;
    reader->name = piped ? "stdin" : path;
    reader->file = piped ? stdin : fopen(path, "rbe");
    reader->line = 1;
    reader->warned = json_object();
    return reader->file || FAIL(error, "%s: %s", path, strerror(errno));
}

void boxes_close(BoxReader *reader) {
    if (reader->file && reader->file != stdin)
        fclose(reader->file);
    json_decref(reader->warned);
    json_decref(reader->record);
    free(reader->detections);
}

// One at a time, so that the parser never waits for what follows its record.
static size_t give_byte(void *buffer, size_t room, void *context) {
    (void)room;
    BoxReader *reader = context;
    int byte = ++reader->size > LARGEST_RECORD ? EOF : getc_unlocked(reader->file);
    reader->line += byte == '\n';
    *(char *)buffer = (char)byte;
    return byte != EOF;
}

// Skips white space and byte-order marks, and returns the next byte without taking it.
static int peek(BoxReader *reader) {
    int byte;
    while ((byte = getc(reader->file)) == 0xEF || byte == 0xBB || byte == 0xBF || isspace(byte))
        reader->line += byte == '\n';
    return ungetc(byte, reader->file);
}

static void warn_of_class(BoxReader *reader, const char *name) {
    if (json_object_size(reader->warned) == MOST_WARNINGS || json_object_get(reader->warned, name))
        return;
    json_object_set_new(reader->warned, name, json_null());
    char *plain = escape_plain(name);
    log_warning("the class '%s' is ignored; name it with --trunks or --obstacles if it is one", plain);
    free(plain);
}

static bool read_detection(BoxReader *reader, json_t *item, Detection *detection, Error *error) {
    const char *name;
    double score = 1, left, top, right, bottom;
    if (json_unpack(item, "{ss s?F s[FFFF!]}", "class", &name, "score", &score, "xyxy", &left, &top, &right, &bottom))
        return FAIL(error, "needs a name as its class, a number as its score and four numbers as its xyxy");
    if (right < left || bottom < top || fmax(fmax(-left, -top), fmax(right, bottom)) > LARGEST_SIDE)
        return FAIL(error, "xyxy must be the left, top, right and bottom edges, in pixels");
    if (score < 0 || score > 1)
        return FAIL(error, "its score of %g is not from 0 to 1", score);
    RouteRole role = route_role(name, reader->trunks, reader->obstacles);
    if (role == ROLE_NONE)
        warn_of_class(reader, name);
    *detection = (Detection){{(float)left, (float)top, (float)right, (float)bottom}, (float)score, (int)role};
    return true;
}

// The first line of `detect` says what it looks for. Without people in that, their absence would mean nothing.
static bool check_search(const BoxReader *reader, json_t *search, Error *error) {
    json_t *classes = json_object_get(search, "classes");
    int count = (int)json_array_size(classes);
    const char **names = NEW(const char *, count);
    for (int i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(classes, (size_t)i));
        names[i] = name ? name : "";
    }
    RouteRole *roles = NEW(RouteRole, count);
    bool ok = route_roles((char *const *)names, count, reader->trunks, reader->obstacles, reader->blind, roles, error);
    free(roles);
    free(names);
    if (!ok)
        error_prefix(error, "as detect ran it, after any --classes");
    double confidence = json_number_value(json_object_get(search, "conf"));
    if (ok && confidence > MOST_OBSTACLE_CONFIDENCE && !reader->blind)
        return FAIL(error, "detect ran with --conf %g, which leaves out many people; run it with --conf %g", confidence,
                    reader->obstacle_confidence);
    if (ok && (float)confidence > reader->obstacle_confidence && !reader->blind)
        log_warning("detect has left out the obstacles that score under %g; run it with --conf %g", confidence,
                    reader->obstacle_confidence);
    return ok;
}

static bool is_side(double side) {
    return side >= 1 && side <= LARGEST_SIDE && side == floor(side);
}

static bool read_frame(BoxReader *reader, Error *error) {
    double width, height;
    json_t *items, *time = json_object_get(reader->record, "time"), *search = json_object_get(reader->record, "search");
    if (json_unpack(reader->record, "{sF sF so}", "width", &width, "height", &height, "detections", &items) ||
        !is_side(width) || !is_side(height) || !json_is_array(items))
        return FAIL(error, "needs a width and a height in pixels and a list of detections, as from detect --json");
    if (time && !json_is_number(time) && !json_is_null(time))
        return FAIL(error, "the time must be a number of seconds");
    if (search && !check_search(reader, search, error))
        return false;
    int count = (int)json_array_size(items);
    free(reader->detections);
    reader->detections = NEW(Detection, count);
    for (int i = 0; i < count; i++)
        if (!read_detection(reader, json_array_get(items, (size_t)i), &reader->detections[i], error)) {
            error_prefix(error, "detection %d", i + 1);
            return false;
        }
    reader->frame =
        (RouteFrame){.detections = reader->detections,
                     .count = count,
                     .roles = ROLES,
                     .width = (int)width,
                     .height = (int)height,
                     .timed = json_is_number(time),
                     .time = json_number_value(time),
                     .missing_under = (float)json_number_value(json_object_get(reader->record, "missing_under"))};
    return true;
}

static bool parse_record(BoxReader *reader, int first_byte, Error *error) {
    if (first_byte == 0xFF || first_byte == 0xFE)
        return FAIL(error, "is not UTF-8 text; save it as UTF-8");
    if (first_byte != '{')
        return FAIL(error, "is not a JSON object; give the lines of detect --json");
    json_error_t failure;
    reader->size = 0;
    reader->record = json_load_callback(give_byte, reader, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &failure);
    if (reader->size > LARGEST_RECORD)
        return FAIL(error, "is over the limit of %d MB for a line", LARGEST_RECORD >> 20);
    return reader->record || FAIL(error, "is not JSON (%s); give the lines of detect --json", failure.text);
}

static bool same_source(json_t *record, json_t *previous) {
    json_t *file = json_object_get(record, "file"), *earlier = json_object_get(previous, "file");
    return previous && (file == earlier || json_equal(file, earlier));
}

bool boxes_next(BoxReader *reader, Error *error) {
    json_t *previous = reader->record;
    reader->record = NULL;
    int byte = peek(reader);
    long line = reader->line;
    bool ok = true;
    if (ferror(reader->file)) {
        ok = FAIL(error, "%s: %s", reader->name, strerror(errno));
    } else if (byte == EOF) {
        ok = previous || FAIL(error, "%s: is empty; give the lines of detect --json", reader->name);
    } else if (parse_record(reader, byte, error) && read_frame(reader, error)) {
        reader->first = !same_source(reader->record, previous);
    } else {
        error_prefix(error, "%s:%ld", reader->name, line);
        ok = false;
    }
    json_decref(previous);
    return ok;
}
