// Finds files as Windows and macOS do: in any letter case, and however their accents are stored.
#pragma once
#include "data/readers/paths.h"
#include "data/table.h"

// Remembers the folders that it has listed. It starts zeroed.
typedef struct {
    Table listed, folded; // the second leads from a folder and a folded name into `paths`
    Names paths;
} Spellings;

// The path as it is on the disk, which the caller frees; NULL if there is no such file or folder.
char *spellings_find(Spellings *spellings, const char *path);

// Finds a file or folder that a data set names, under one of `bases`. If it is under none, the set may have been
// moved, so its leading folders are dropped one by one. NULL if that fails too.
char *spellings_locate(Spellings *spellings, const Names *bases, const char *named);

void spellings_free(Spellings *spellings);
