// Looks into the values of a parsed pickle.
#include "nn/formats/pickle.h"

#include <math.h>
#include <string.h>

int pickled_length(const Pickled *list) {
    return list && list->kind == PICKLED_LIST ? list->count : 0;
}

const Pickled *pickled_item(const Pickled *list, int index) {
    return index >= 0 && index < pickled_length(list) ? list->items[index] : NULL;
}

int pickled_entry_count(const Pickled *dictionary) {
    bool keyed = dictionary && (dictionary->kind == PICKLED_DICT || dictionary->kind == PICKLED_OBJECT);
    return keyed ? dictionary->count / 2 : 0;
}

const Pickled *pickled_key(const Pickled *dictionary, int index) {
    return dictionary->items[2 * (size_t)index];
}

const Pickled *pickled_value(const Pickled *dictionary, int index) {
    const Pickled *value = dictionary->items[2 * (size_t)index + 1];
    return value->kind == PICKLED_NONE ? NULL : value;
}

static const Pickled *find_entry(const Pickled *dictionary, const char *key) {
    for (int i = pickled_entry_count(dictionary) - 1; i >= 0; i--)
        if (strcmp(pickled_text(pickled_key(dictionary, i)), key) == 0)
            return pickled_value(dictionary, i);
    return NULL;
}

const Pickled *pickled_get(const Pickled *value, const char *key) {
    const Pickled *entry = find_entry(value, key);
    return entry || !value ? entry : find_entry(value->state, key);
}

const char *pickled_text(const Pickled *value) {
    return value && value->kind == PICKLED_TEXT ? value->text : "";
}

const char *pickled_class(const Pickled *value) {
    const Pickled *global = value && value->kind == PICKLED_OBJECT ? value->maker : value;
    return global && global->kind == PICKLED_GLOBAL ? global->text : "";
}

const char *pickled_class_name(const Pickled *value) {
    const char *dot = strrchr(pickled_class(value), '.');
    return dot ? dot + 1 : "";
}

double pickled_number(const Pickled *value) {
    return value && value->kind == PICKLED_NUMBER ? value->number : 0;
}

bool pickled_integer(const Pickled *value, int least, int most, int *target) {
    double number = pickled_number(value);
    if (!value || value->kind != PICKLED_NUMBER || !(number >= least && number <= most) || number != floor(number))
        return false;
    *target = (int)number;
    return true;
}
