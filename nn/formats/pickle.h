// Reads a Python pickle as data. Nothing is imported or called: what would have been a call becomes a record of it.
#pragma once
#include "base/error.h"

#include <stddef.h>

typedef enum {
    PICKLED_NONE,
    PICKLED_NUMBER, // booleans too
    PICKLED_TEXT,   // bytes too
    PICKLED_LIST,   // tuples and sets too
    PICKLED_DICT,
    PICKLED_GLOBAL,    // a class or a function: `text` is "module.name"
    PICKLED_OBJECT,    // `maker` applied to `arguments`, then given `state` and, like an OrderedDict, `items`
    PICKLED_REFERENCE, // to something outside the pickle, described by `arguments`
} PickledKind;

// Values may be shared, and may form cycles: whoever walks them must bound the walk.
typedef struct Pickled Pickled;
struct Pickled {
    PickledKind kind;
    int count;
    Pickled **items; // a dictionary's are key, value, key, value
    double number;
    char *text;
    const Pickled *maker, *arguments, *state;
};

typedef struct {
    const Pickled *root;
    Pickled **values;
    int value_count;
} Pickle;

enum { LARGEST_PICKLE = 16 << 20 };

// Free the pickle whether or not this succeeds.
bool pickle_parse(Pickle *pickle, const void *bytes, size_t size, Error *error);
void pickle_free(Pickle *pickle);

// These accept NULL or a value of another kind, and then give NULL, 0, "" or false, so that they can be chained.
int pickled_length(const Pickled *list);
const Pickled *pickled_item(const Pickled *list, int index);
const Pickled *pickled_get(const Pickled *value, const char *key); // an entry or an attribute; None counts as absent
const char *pickled_text(const Pickled *value);
const char *pickled_class(const Pickled *value);      // of an object or a global, with its module
const char *pickled_class_name(const Pickled *value); // without
bool pickled_integer(const Pickled *value, int least, int most, int *target);
double pickled_number(const Pickled *value);

// The entries of a dictionary, in order.
int pickled_entry_count(const Pickled *dictionary);
const Pickled *pickled_key(const Pickled *dictionary, int index);
const Pickled *pickled_value(const Pickled *dictionary, int index);
