// The syntax of .data and data.yaml files.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/description.h"

#include <math.h>
#include <string.h>
#include <yaml.h>

enum { DESCRIPTION_LIMIT = 1 << 20 };

bool is_description(const char *path) {
    return text_ends_with(path, ".data") || text_ends_with(path, ".yaml") || text_ends_with(path, ".yml");
}

static void replace(char **field, char *value) {
    free(*field);
    *field = text_copy(path_tidy(value));
}

// Both formats hold other keys too, for other programs.
static bool set_value(Description *description, const char *key, char *value, Error *error) {
    Split split = strpbrk(key, "_- ") ? SPLIT_NONE : split_of_name(key);
    if (!*value)
        return true;
    if (split != SPLIT_NONE)
        names_take(&description->sources[split], text_copy(path_tidy(value)));
    else if (strcasecmp(key, "path") == 0)
        replace(&description->base, value);
    else if (strcasecmp(key, "task") == 0 && (strcasecmp(value, "segment") == 0 || strcasecmp(value, "obb") == 0))
        description->keypoint_numbers = KEYPOINTS_NONE;
    else if (strcasecmp(key, "names") == 0)
        replace(&description->class_file, value);
    else if (strcasecmp(key, "classes") == 0 || strcasecmp(key, "nc") == 0)
        return text_to_number(path_tidy(value), &description->class_count) ||
               FAIL(error, "%s is '%s'; give the number of classes", key, value);
    return true;
}

static bool parse_darknet(const char *path, char *text, Description *description, Error *error) {
    char *line;
    for (int number = 1; (line = text_next_line(&text)); number++) {
        for (char *mark = line; (mark = strchr(mark, '#')); mark++)
            if (mark == line || mark[-1] == ' ' || mark[-1] == '\t')
                *mark = 0;
        line = text_trim(line);
        if (!*line || *line == ';')
            continue;
        char *value = line, *key = strsep(&value, "=");
        if (!value)
            return FAIL(error, "%s:%d: '%.80s' is not 'key = value'", path, number, key);
        if (!set_value(description, text_trim(key), text_trim(value), error)) {
            error_prefix(error, "%s:%d", path, number);
            return false;
        }
    }
    return true;
}

// NULL unless the node is a scalar.
static char *scalar_of(yaml_document_t *document, int index) {
    yaml_node_t *node = yaml_document_get_node(document, index);
    return node && node->type == YAML_SCALAR_NODE ? text_trim((char *)node->data.scalar.value) : NULL;
}

static bool read_name_map(yaml_document_t *document, const yaml_node_t *map, Names *names, Error *error) {
    const yaml_node_pair_t *pairs = map->data.mapping.pairs.start;
    int count = (int)(map->data.mapping.pairs.top - pairs);
    for (int i = 0; i < count; i++)
        names_take(names, NULL);
    for (int i = 0; i < count; i++) {
        const char *key = scalar_of(document, pairs[i].key), *name = scalar_of(document, pairs[i].value);
        double number;
        if (!key || !name || !*name || !text_to_number(key, &number) || number < 0 || number >= count ||
            number != floor(number) || names->items[(int)number])
            return FAIL(error, "names must give one name to each number from 0 to %d", count - 1);
        names->items[(int)number] = text_copy(name);
    }
    return true;
}

static bool read_keypoint_shape(yaml_document_t *document, const yaml_node_t *node, int *numbers, Error *error) {
    double shape[2] = {0};
    bool ok = node->type == YAML_SEQUENCE_NODE && node->data.sequence.items.top - node->data.sequence.items.start == 2;
    for (int i = 0; ok && i < 2; i++) {
        const char *text = scalar_of(document, node->data.sequence.items.start[i]);
        ok = text && text_to_number(text, &shape[i]);
    }
    if (!ok || shape[0] < 1 || shape[0] > MOST_MARKS || (shape[1] != 2 && shape[1] != 3))
        return FAIL(error, "kpt_shape must be [POINTS, 2] or [POINTS, 3]");
    *numbers = (int)shape[0] * (int)shape[1];
    return true;
}

static bool read_pair(yaml_document_t *document, const yaml_node_pair_t *pair, Description *description, Error *error) {
    const char *key = scalar_of(document, pair->key);
    const yaml_node_t *node = yaml_document_get_node(document, pair->value);
    char *value = scalar_of(document, pair->value);
    if (!key || (value && (strcmp(value, "null") == 0 || strcmp(value, "~") == 0)))
        return true;
    if (strcasecmp(key, "kpt_shape") == 0)
        return read_keypoint_shape(document, node, &description->keypoint_numbers, error);
    if (value)
        return set_value(description, key, value, error);
    bool names = strcasecmp(key, "names") == 0;
    if (names)
        names_free(&description->classes);
    if (node->type == YAML_MAPPING_NODE)
        return !names || read_name_map(document, node, &description->classes, error);
    for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++) {
        value = scalar_of(document, *item);
        if (names && (!value || !*value))
            return FAIL(error, "class %d has no plain name; write names: [first, second]", description->classes.count);
        if (names)
            names_take(&description->classes, text_copy(value));
        else if (value && !set_value(description, key, value, error))
            return false;
    }
    return true;
}

static bool read_document(const char *path, yaml_document_t *document, Description *description, Error *error) {
    const yaml_node_t *root = yaml_document_get_root_node(document);
    if (!root || root->type != YAML_MAPPING_NODE)
        return FAIL(error, "%s: has no keys; write 'train: FOLDER', 'val: FOLDER' and 'names: [...]'", path);
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top; pair++)
        if (!read_pair(document, pair, description, error)) {
            error_prefix(error, "%s:%zu", path, yaml_document_get_node(document, pair->key)->start_mark.line + 1);
            return false;
        }
    return true;
}

// libyaml's time grows with the square of the depth. Other faults are left for the real reading to report.
static bool check_nesting(const char *path, const char *text, Error *error) {
    enum { MOST_LEVELS = 64 };
    yaml_parser_t parser;
    yaml_event_t event;
    if (!yaml_parser_initialize(&parser))
        return FAIL(error, "%s: out of memory", path);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    int level = 0;
    for (bool more = true; more && level <= MOST_LEVELS && yaml_parser_parse(&parser, &event);) {
        level += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        level -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        more = event.type != YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return level <= MOST_LEVELS || FAIL(error, "%s: is over the limit of %d levels of nesting", path, MOST_LEVELS);
}

static bool parse_yaml(const char *path, const char *text, Description *description, Error *error) {
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser))
        return FAIL(error, "%s: out of memory", path);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool ok = yaml_parser_load(&parser, &document);
    if (ok) {
        ok = read_document(path, &document, description, error);
        yaml_document_delete(&document);
    } else if (parser.error == YAML_READER_ERROR) {
        error_set(error, "%s: %s; save it as UTF-8", path, parser.problem);
    } else {
        error_set(error, "%s:%zu: broken YAML (%s); use plain spaces, and put Windows paths in single quotes", path,
                  parser.problem_mark.line + 1, parser.problem ? parser.problem : "out of memory");
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool description_parse(const char *path, Description *description, Error *error) {
    char *text = text_plain_spaces(file_read_text(path, DESCRIPTION_LIMIT, error));
    bool ok = text && (text_ends_with(path, ".data")
                           ? parse_darknet(path, text, description, error)
                           : check_nesting(path, text, error) && parse_yaml(path, text, description, error));
    free(text);
    return ok;
}

void description_free(Description *description) {
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
        names_free(&description->sources[split]);
    names_free(&description->classes);
    free(description->base);
    free(description->class_file);
    *description = (Description){0};
}
