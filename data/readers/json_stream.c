#include "data/readers/json_stream.h"

#include "base/files.h"
#include "base/text.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *at, *end;
    int line;
    JsonVisitor visit;
    void *user;
} Stream;

static void advance(Stream *stream, size_t count) {
    for (; count; count--)
        stream->line += *stream->at++ == '\n';
}

// Passes blanks, and then the mark if it comes next.
static bool take(Stream *stream, char mark) {
    advance(stream, strspn(stream->at, " \t\r\n"));
    bool found = *stream->at == mark && mark;
    stream->at += found;
    return found;
}

static bool broken(const char *cause, Error *error) {
    return FAIL(error, "broken JSON (%s); repair the file or export it again", cause);
}

static bool expect(Stream *stream, char mark, Error *error) {
    return take(stream, mark) || broken(*stream->at ? "a comma, colon or bracket is missing" : "it is cut off", error);
}

static bool expect_end(Stream *stream, const char *cause, Error *error) {
    take(stream, 0);
    return !*stream->at || broken(cause, error);
}

static json_t *take_value(Stream *stream, Error *error) {
    json_error_t failure;
    json_t *value =
        json_loadb(stream->at, (size_t)(stream->end - stream->at), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &failure);
    advance(stream, (size_t)failure.position);
    if (!value)
        broken(json_error_code(&failure) == json_error_invalid_utf8 ? "it is not UTF-8" : failure.text, error);
    return value;
}

static bool walk_value(Stream *stream, const char *key, Error *error) {
    bool array = take(stream, '[');
    if (array && take(stream, ']'))
        return true;
    do {
        take(stream, 0);
        int line = stream->line;
        json_t *element = take_value(stream, error);
        bool ok = element && (!array || stream->visit(stream->user, key, element, line, error));
        if (element && !ok)
            stream->line = line;
        json_decref(element);
        if (!ok)
            return false;
    } while (array && take(stream, ','));
    return !array || expect(stream, ']', error);
}

static bool walk_object(Stream *stream, Error *error) {
    if (!take(stream, '{'))
        return FAIL(error, "is not a JSON object; export the labels as COCO");
    if (take(stream, '}'))
        return true;
    do {
        json_t *key = take_value(stream, error);
        bool ok = key && (json_is_string(key) || broken("a key is not in quotes", error)) &&
                  expect(stream, ':', error) && walk_value(stream, json_string_value(key), error);
        json_decref(key);
        if (!ok)
            return false;
    } while (take(stream, ','));
    return expect(stream, '}', error) && expect_end(stream, "more follows the object", error);
}

static bool walk_array(Stream *stream, Error *error) {
    take(stream, 0);
    if (*stream->at != '[')
        return FAIL(error, "is not a JSON array; give a COCO results file, which lists detections");
    return walk_value(stream, "", error) && expect_end(stream, "more follows the array", error);
}

// Python writes NaN and Infinity, which JSON lacks. As empty objects, they spoil only the element that needs them.
static void blank_non_numbers(char *text) {
    if (!strstr(text, "NaN") && !strstr(text, "Infinity"))
        return;
    for (bool quoted = false; *text; text++) {
        quoted ^= *text == '"';
        if (quoted)
            text += text[0] == '\\' && text[1];
        else if (text_starts_with(text, "NaN") || text_starts_with(text + (*text == '-'), "Infinity"))
            mempcpy(memset(text, ' ', strspn(text, "-NaInfity")), "{}", 2);
    }
}

static bool walk_file(const char *path, bool (*walk)(Stream *, Error *), JsonVisitor visit, void *user, Error *error) {
    char *text = file_read_text(path, INT_MAX, error);
    if (!text)
        return false;
    blank_non_numbers(text);
    Stream stream = {text, text + strlen(text), 1, visit, user};
    bool ok = walk(&stream, error);
    if (!ok)
        error_prefix(error, "%s:%d", path, stream.line);
    free(text);
    return ok;
}

bool json_stream(const char *path, JsonVisitor visit, void *user, Error *error) {
    return walk_file(path, walk_object, visit, user, error);
}

bool json_stream_array(const char *path, JsonVisitor visit, void *user, Error *error) {
    return walk_file(path, walk_array, visit, user, error);
}

char *json_id(const json_t *element, const char *key) {
    const json_t *id = json_object_get(element, key);
    if (json_is_integer(id))
        return text_format("%lld", (long long)json_integer_value(id));
    if (json_is_real(id))
        return text_format("%.17g", json_real_value(id));
    return json_is_string(id) ? text_copy(json_string_value(id)) : NULL;
}

bool json_to_number(const json_t *value, double *number) {
    *number = json_is_true(value) ? 1 : json_number_value(value);
    return (json_is_string(value) ? text_to_number(json_string_value(value), number) : json_is_number(value)) &&
           fabs(*number) < 1e9;
}
