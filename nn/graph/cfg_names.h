// Finds a cfg or a recipe by its name: among the user's files first, then among those that come with the program.
#pragma once
#include "base/error.h"

typedef enum { CFG_NETWORK, CFG_RECIPE } CfgKind;

// The caller frees all of these results.

// NAME or NAME.cfg in `folder`, or else a shipped one; NULL if there is neither. A name may be any path.
char *cfg_locate(const char *folder, const char *name);
char *cfg_locate_shipped(const char *name); // NULL for a name that has a folder

// cfg_locate from the current folder, with the nearest name of that kind in the error.
char *cfg_resolve(const char *name, CfgKind kind, Error *error);

// "; did you mean yolov5s?", or nothing for a path that does not end in a shipped name.
char *cfg_suggest(const char *name, CfgKind kind);

char *cfg_shipped_folder(void);        // NULL if the program has been moved away from it
char *cfg_shipped_names(CfgKind kind); // sorted, each after a space
