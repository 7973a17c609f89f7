// Declares and parses a command's options. A target keeps its value unless the option is given.
#pragma once
#include "base/error.h"

#include <jansson.h>

typedef enum { OPTION_FLAG, OPTION_TEXT, OPTION_INTEGER, OPTION_NUMBER, OPTION_CHOICE, OPTION_LIST } OptionKind;

typedef struct {
    OptionKind kind;
    const char *name, *value, *help;
    void *target;
    double least, most;
    char joined[64]; // the value, for option_among
} Option;

enum { MOST_OPTIONS = 48, MOST_REPEATS = 16 };

// The values of an option that may be given several times.
typedef struct {
    const char *items[MOST_REPEATS];
    int count;
} OptionList;

typedef struct {
    const char *command, *usage, *summary;
    Option options[MOST_OPTIONS];
    int option_count;
    char **arguments; // after options_parse, only those that are not options
    int argument_count;
    bool helped, misused;
} Parser;

// Help texts name their default. A choice's `words` are "a|b|c", and its target gets the word's index.
void option_flag(Parser *parser, const char *name, bool *target, const char *help);
void option_text(Parser *parser, const char *name, const char *value, const char **target, const char *help);
void option_integer(Parser *parser, const char *name, int *target, int least, int most, const char *help);
void option_number(Parser *parser, const char *name, double *target, double least, double most, const char *help);
void option_choice(Parser *parser, const char *name, const char *words, int *target, const char *help);
void option_list(Parser *parser, const char *name, const char *value, OptionList *target, const char *help);

// A choice whose words the owner of its enum lists, since files or results use them too.
void option_among(Parser *parser, const char *name, const char *const *words, int count, int *target, const char *help);

// False if the command should stop. `most` is -1 for any number of arguments.
bool options_parse(Parser *parser, int least, int most, Error *error);

// Fails as wrong usage (exit status 2).
#define FAIL_USAGE(parser, error, ...) ((parser)->misused = true, FAIL(error, __VA_ARGS__))

// Prints a result as one line on stdout, and releases it.
void print_json(json_t *result);

json_t *json_text(const char *text); // bytes that are not UTF-8, as in some file names, become U+FFFD
json_t *json_measure(double number); // null for NaN
