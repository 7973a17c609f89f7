// What the sources of tags share.
#pragma once
#include "data/tags.h"

// Makes a tag from each sample's text, which is NULL or empty where it has none. Letter case does not count.
Tag tag_of_texts(const char *name, const char *const *texts, int sample_count);

// The value that the folders in a sample's name give the tag, or NULL. `tag` is in lower case. The caller frees it.
char *tag_from_folders(const char *sample_name, const char *tag);

// Seasons and the like have an order of their own. Other values come after them.
int tag_value_rank(const char *value);
