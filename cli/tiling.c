#include "cli/tiling.h"

#include "base/files.h"
#include "base/text.h"
#include "data/codec.h"

enum { LEAST_SIDE = 32 };

void tile_options(Parser *parser, TileOptions *options) {
    option_flag(parser, "tile", &options->asked, "find small objects in large photos, in overlapping tiles");
    option_integer(parser, "tile-size", &options->side, LEAST_SIDE, IMAGE_LONGEST_SIDE,
                   "a tile's side in the photo's pixels (default: --size, which is full resolution)");
    option_number(parser, "tile-overlap", &options->overlap, 0.05, 0.5,
                  "the share of a tile that its neighbour has too (default: 0.2)");
}

bool tiles_wanted(const TileOptions *options) {
    return options->asked || options->side || options->overlap;
}

Tiling tiling_chosen(const TileOptions *options, int size) {
    if (!tiles_wanted(options))
        return (Tiling){0};
    return (Tiling){options->side ? options->side : size, options->overlap ? (float)options->overlap : 0.2F};
}

bool tiles_check_usage(const TileOptions *options, Parser *parser, Error *error) {
    for (int i = 0; options->asked && i < parser->argument_count; i++) {
        const char *word = parser->arguments[i];
        double side;
        if (text_to_number(word, &side) && side >= LEAST_SIDE && !file_exists(word) && !folder_exists(word))
            return FAIL_USAGE(parser, error, "--tile takes no value; did you mean --tile-size %s?", word);
    }
    return true;
}
