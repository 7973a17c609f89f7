// What cfg.c offers cfg_read.c.
#pragma once
#include "nn/graph/cfg.h"

enum { MOST_CFG_BYTES = 1 << 20, MOST_SECTIONS = 1024 };

Section *cfg_add_section(Cfg *cfg, const char *kind, const char *file, int line); // at the end; moves the others
void section_free(Section *section);                                              // what it holds

Entry *section_entry(const Section *section, const char *key); // NULL if absent; unlike cfg_entry, it is not a read
void section_set(Section *section, const char *key, const char *value, const char *file, int line);
