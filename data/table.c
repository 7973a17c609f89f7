#include "data/table.h"

#include <jansson.h>

int table_find(const Table *table, const char *name) {
    const json_t *item = json_object_get(table->items, name);
    return item ? (int)json_integer_value(item) : -1;
}

int table_add(Table *table, const char *name, int index) {
    int known = table_find(table, name);
    if (known >= 0)
        return known;
    if (!table->items)
        table->items = json_object();
    json_object_set_new_nocheck(table->items, name, json_integer(index));
    return index;
}

void table_free(Table *table) {
    json_decref(table->items);
    table->items = NULL;
}
