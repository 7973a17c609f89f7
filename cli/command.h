#pragma once
#include "base/error.h"
#include "cli/options.h"

// A command declares its options on the parser, calls options_parse and does its work. False means failure, unless
// the parser stopped it (for --help, or for wrong usage).
typedef struct {
    const char *name;
    const char *arguments; // for the usage line
    const char *summary;
    bool (*run)(Parser *parser, Error *error);
} Command;
