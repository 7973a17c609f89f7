// A hash table from names, of any bytes, to indices. A zeroed table is empty.
#pragma once

typedef struct {
    struct json_t *items;
} Table;

int table_find(const Table *table, const char *name); // -1 if it is absent

// Adds the name unless it is there, and returns the index that it then has.
int table_add(Table *table, const char *name, int index);

void table_free(Table *table);
