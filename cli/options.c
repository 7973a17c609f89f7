#include "cli/options.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/data_options.h"
#include "nn/formats/darknet_file.h"

#include <assert.h>
#include <getopt.h>
#include <glib.h>
#include <math.h>
#include <string.h>

static void declare(Parser *parser, Option option) {
    assert(parser->option_count < MOST_OPTIONS);
    parser->options[parser->option_count++] = option;
}

void option_flag(Parser *parser, const char *name, bool *target, const char *help) {
    declare(parser, (Option){OPTION_FLAG, name, "", help, target, 0, 0, ""});
}

void option_text(Parser *parser, const char *name, const char *value, const char **target, const char *help) {
    declare(parser, (Option){OPTION_TEXT, name, value, help, target, 0, 0, ""});
}

void option_integer(Parser *parser, const char *name, int *target, int least, int most, const char *help) {
    declare(parser, (Option){OPTION_INTEGER, name, "N", help, target, least, most, ""});
}

void option_number(Parser *parser, const char *name, double *target, double least, double most, const char *help) {
    declare(parser, (Option){OPTION_NUMBER, name, "X", help, target, least, most, ""});
}

void option_choice(Parser *parser, const char *name, const char *words, int *target, const char *help) {
    declare(parser, (Option){OPTION_CHOICE, name, words, help, target, 0, 0, ""});
}

void option_among(Parser *parser, const char *name, const char *const *words, int count, int *target,
                  const char *help) {
    option_choice(parser, name, "", target, help);
    Option *option = &parser->options[parser->option_count - 1];
    for (int i = 0; i < count; i++) {
        g_strlcat(option->joined, i ? "|" : "", sizeof option->joined);
        g_strlcat(option->joined, words[i], sizeof option->joined);
    }
    option->value = option->joined;
}

void option_list(Parser *parser, const char *name, const char *value, OptionList *target, const char *help) {
    declare(parser, (Option){OPTION_LIST, name, value, help, target, 0, 0, ""});
}

static bool store_another(const Option *option, const char *text, Error *error) {
    OptionList *list = option->target;
    if (list->count == MOST_REPEATS)
        return FAIL(error, "--%s can be given at most %d times", option->name, MOST_REPEATS);
    list->items[list->count++] = text;
    return *text || FAIL(error, "--%s needs a value", option->name);
}

static bool store_choice(const Option *option, const char *text, Error *error) {
    const char *word = option->value;
    for (int index = 0; *word; index++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(word, text, length) == 0) {
            *(int *)option->target = index;
            return true;
        }
        word += length + (word[length] == '|');
    }
    return FAIL(error, "--%s takes %s, not '%s'", option->name, option->value, text);
}

static bool store_number(const Option *option, const char *text, Error *error) {
    bool whole = option->kind == OPTION_INTEGER;
    double number;
    if (!text_to_number(text, &number) || number < option->least || number > option->most ||
        (whole && number != floor(number)))
        return FAIL(error, "--%s takes a %snumber from %.10g to %.10g, not '%s'", option->name, whole ? "whole " : "",
                    option->least, option->most, text);
    if (whole)
        *(int *)option->target = (int)number;
    else
        *(double *)option->target = number;
    return true;
}

static bool store(const Option *option, const char *text, Error *error) {
    switch (option->kind) {
    case OPTION_FLAG:
        *(bool *)option->target = true;
        return true;
    case OPTION_TEXT:
        *(const char **)option->target = text;
        return *text || FAIL(error, "--%s needs a value", option->name);
    case OPTION_CHOICE:
        return store_choice(option, text, error);
    case OPTION_LIST:
        return store_another(option, text, error);
    default:
        return store_number(option, text, error);
    }
}

static void print_help(const Parser *parser) {
    printf("usage: espalier %s %s [options]\n\n%s\n\n", parser->command, parser->usage, parser->summary);
    for (int i = 0; i < parser->option_count; i++) {
        const Option *option = &parser->options[i];
        int used = printf("  --%s %s", option->name, option->value);
        printf("%*s%s\n", GREATER(30 - used, 2), "", option->help);
    }
}

static bool refuse_option(const Parser *parser, const char *given, Error *error) {
    const char *names[MOST_OPTIONS], *start = given + strspn(given, "-"), *first = NULL;
    int length = (int)strcspn(start, "=");
    for (int i = 0; i < parser->option_count; i++) {
        names[i] = parser->options[i].name;
        if (strncmp(names[i], start, (size_t)length) != 0)
            continue;
        if (first)
            return FAIL(error, "--%.*s is short for more than one option, such as --%s and --%s", length, start, first,
                        names[i]);
        first = names[i];
    }
    // A slip of the hand keeps the first letter. Another tool's word, such as --img, is near nothing.
    const char *nearest = text_nearest(start, names, parser->option_count);
    return *nearest == g_ascii_tolower(*start) ? FAIL(error, "unknown option %s; did you mean --%s?", given, nearest)
                                               : FAIL(error, "unknown option %s", given);
}

static bool takes_a(const Parser *parser, const char *value) {
    bool takes = strstr(parser->usage, value) != NULL;
    for (int i = 0; i < parser->option_count; i++)
        takes |= strcmp(parser->options[i].value, value) == 0;
    return takes;
}

bool options_parse(Parser *parser, int least, int most, Error *error) {
    enum { FIRST_CODE = 256 };
    const char *names = NULL;
    if (takes_a(parser, "DATA"))
        data_options(parser);
    if (takes_a(parser, "MODEL"))
        option_text(parser, "names", "FILE", &names,
                    "class names for darknet's .weights (default: the .names beside it)");
    option_flag(parser, "help", &parser->helped, "show this help");
    struct option table[MOST_OPTIONS + 1] = {0};
    for (int i = 0; i < parser->option_count; i++)
        table[i] = (struct option){parser->options[i].name, parser->options[i].kind != OPTION_FLAG, 0, FIRST_CODE + i};
    char **words = parser->arguments;
    parser->misused = true;
    opterr = 0;
    for (int code; (code = getopt_long(parser->argument_count, words, ":h", table, NULL)) != -1;) {
        if (code == 'h')
            parser->helped = true;
        else if (code == ':')
            return FAIL(error, "%s needs a value", words[optind - 1]);
        else if (code < FIRST_CODE && optopt > 0 && optopt < FIRST_CODE)
            return FAIL(error, "unknown option -%c; options start with two dashes", optopt);
        else if (code < FIRST_CODE && optopt)
            return FAIL(error, "--%s takes no value", parser->options[optopt - FIRST_CODE].name);
        else if (code < FIRST_CODE)
            return refuse_option(parser, words[optind - 1], error);
        else if (!store(&parser->options[code - FIRST_CODE], optarg, error))
            return false;
    }
    if (parser->helped) {
        print_help(parser);
        return false;
    }
    parser->arguments += optind;
    parser->argument_count -= optind;
    if (parser->argument_count < least)
        return FAIL(error, "%s takes %s", parser->command, parser->usage);
    if (most >= 0 && parser->argument_count > most)
        return FAIL(error, "%s takes %s, and was given more; a name with spaces needs quotes", parser->command,
                    *parser->usage ? parser->usage : "only options");
    parser->misused = false;
    darknet_use_names(names);
    return true;
}

void print_json(json_t *result) {
    // Seven digits suit a float, but a frame's time keeps its milliseconds however long a camera has run.
    int digits = 4 + (int)log10(fmax(json_number_value(json_object_get(result, "time")), 1000));
    data_report_skipped(result);
    json_dumpf(result, stdout, JSON_REAL_PRECISION(digits));
    putchar('\n');
    json_decref(result);
}

json_t *json_text(const char *text) {
    char *valid = g_utf8_make_valid(text, -1);
    json_t *string = json_string(valid);
    g_free(valid);
    return string;
}

json_t *json_measure(double number) {
    return isnan(number) ? json_null() : json_real(number);
}
