// --tile and its options, for `detect` and `eval`.
#pragma once
#include "cli/options.h"
#include "infer/tiles.h"

// Starts as zero.
typedef struct {
    bool asked;
    int side;
    double overlap;
} TileOptions;

void tile_options(Parser *parser, TileOptions *options);
bool tiles_wanted(const TileOptions *options); // any of the three options asks for them

// After options_parse: fails if a tile's side was given as if --tile took one.
bool tiles_check_usage(const TileOptions *options, Parser *parser, Error *error);

// For a detector of that size.
Tiling tiling_chosen(const TileOptions *options, int size);
