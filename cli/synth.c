#include "data/synth/synth.h"
#include "base/log.h"
#include "cli/command.h"

#include <limits.h>
#include <omp.h>

static bool run(Parser *parser, Error *error) {
    SynthOptions options = {.count = 400, .width = 640};
    int seed = 0, threads = 0;
    bool json = false;
    option_integer(parser, "count", &options.count, 1, 100000, "how many images (default: 400)");
    option_integer(parser, "size", &options.width, 64, 4096, "their width in pixels; they are 4:3 (default: 640)");
    option_integer(parser, "seed", &seed, 0, INT_MAX, "another seed gives other scenes (default: 0)");
    option_integer(parser, "threads", &threads, 1, 1024, "how many threads (default: one a core)");
    option_flag(parser, "json", &json, "print the totals as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    const char *folder = parser->arguments[0];
    if (!*folder)
        return FAIL_USAGE(parser, error, "the folder's name is empty");
    if (threads)
        omp_set_num_threads(threads);
    options.seed = seed;
    SynthTotals totals;
    double start = clock_seconds();
    if (!synth_write(folder, &options, &totals, error))
        return false;
    log_note("Rendered in %.1f s.", clock_seconds() - start);
    if (json)
        print_json(json_pack("{so si si si si}", "folder", json_text(folder), "images", options.count, "trunks",
                             totals.trunks, "people", totals.people, "difficult", totals.difficult));
    else
        printf("%s: %d synthetic images with %d trunks and %d people, %d of them marked difficult\n", folder,
               options.count, totals.trunks, totals.people, totals.difficult);
    return true;
}

const Command command_synth = {"synth", "DIR", "render a labelled orchard, with true camera poses", run};
