// Paths as data sets use them. The caller frees every `char *` result.
#pragma once
#include "base/names.h"
#include "data/dataset.h"

enum { MOST_FILES = 10000000, LIST_LIMIT = 1 << 30 };

// Appends the files under a folder, in a fixed order, without hidden files, systems' litter and VOC's masks.
bool folder_list(const char *folder, Names *files, Error *error);

// The part of a path from folder_list that lies below its folder.
const char *path_below(const char *folder, const char *path);

// Without "." and "..", judged by the text alone. A relative path starts from `current`, which is absolute.
char *path_absolute(const char *current, const char *path);

// These two take such absolute paths. A general folder, such as /tmp or a home, holds things of every kind.
bool path_lies_within(const char *folder, const char *path);
bool path_is_general(const char *folder);

// What an image and its label have in common: the path without its extension and without folders that only say which
// of the two it is. Both images/train/a.jpg and labels/train/a.txt give train/a.
char *path_key(const char *path);

// The folders in a relative path that say something of the image: both train/images/spring/a.jpg and spring/a.jpg
// give spring.
char *path_own_folders(const char *path);

// Cuts blanks and quotes off a path that was typed or pasted, and turns its backslashes, in place.
char *path_tidy(char *typed);

// A line of a list that names no image: lists made from a folder's listing hold labels and systems' litter too.
bool path_is_no_image(const char *path);

// The split that a word such as "valid" or "train2017" in the name stands for.
Split split_of_name(const char *name);

// The split of the outermost folder in the path that names one, as "train_images" does and "test_field" does not.
Split split_of_folders(const char *path);
