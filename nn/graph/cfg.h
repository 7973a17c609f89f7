// Darknet-style text: [sections] of key=value lines, with comments after # or ;.
#pragma once
#include "base/error.h"

typedef struct {
    char *key, *value;
    char *file; // a cfg may take lines from its base
    int line;
    bool read;
} Entry;

typedef struct {
    char *kind, *file;
    int line;
    Entry *entries;
    int entry_count;
    char **asked; // the keys that readers have looked for: the known ones
    int asked_count;
} Section;

typedef struct {
    Section *sections;
    int section_count;
} Cfg;

// `base=FILE` in the first section starts from that cfg: a section then changes the keys of the base's section with
// the same name= (or, without one, the base's only section of its kind), and any other section is added.
// One with after=NAME is inserted behind that layer, and one with replace=NAME takes its place; both take its readers.
Cfg *cfg_read(const char *path, Error *error);
Cfg *cfg_parse(const char *text, const char *file, Error *error); // `file` is for messages
void cfg_free(Cfg *cfg);

char *cfg_print(const Cfg *cfg); // self-contained; the caller frees it

Section *cfg_find(const Cfg *cfg, const char *kind);                          // the first of its kind, or NULL
void cfg_set(Cfg *cfg, const char *kind, const char *key, const char *value); // adds the section if need be
void cfg_unset(Cfg *cfg, const char *kind, const char *key);
void cfg_put(Section *section, const char *key, const char *value);
void cfg_drop(Section *section, const char *key);
void cfg_remove(Cfg *cfg, const char *kind); // the first section of its kind, if there is one

bool cfg_is_darknet(const Cfg *cfg); // it has [convolutional] sections, where ours have [conv]

// Readers leave the target alone when the key is absent. Keys and kinds ignore case.
const Entry *cfg_entry(Section *section, const char *key); // NULL if absent
bool cfg_integer(Section *section, const char *key, int least, int most, int *target, Error *error);
bool cfg_number(Section *section, const char *key, double least, double most, float *target, Error *error);
bool cfg_choice(Section *section, const char *key, const char *const *words, int count, int *target, Error *error);
#define CFG_LIST_SEPARATORS ", \t[]"
// Up to `most` numbers, set apart by commas or spaces.
bool cfg_numbers(Section *section, const char *key, float *target, int most, int *count, Error *error);

// Fails on the first key that nothing read, naming the nearest one that was asked for.
bool cfg_check_read(const Section *section, Error *error);

// For an Entry or a Section.
#define FAIL_AT(place, error, ...)                                                                                     \
    (error_set(error, __VA_ARGS__), error_prefix(error, "%s:%d", (place)->file, (place)->line), false)
