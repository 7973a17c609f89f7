// Parts that are loaded only when they are needed, so that the program starts where their libraries are missing.
#pragma once

// The file of that name beside this code, or where it is installed with it. NULL if there is none. The caller frees it.
char *plugin_find(const char *name);
