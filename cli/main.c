#include "base/interrupt.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/launch.h"
#include "nn/graph/cfg_names.h"

#include <string.h>

extern const Command command_slim, command_train, command_prune, command_finetune, command_gradcam, command_report,
    command_ablate, command_eval, command_detect, command_route, command_check, command_anchors, command_info,
    command_bench, command_split, command_augment, command_synth, command_selftest, command_quantize, command_export;

static const Command *const commands[] = {
    &command_slim,    &command_train,   &command_prune,  &command_finetune, &command_quantize,
    &command_export,  &command_gradcam, &command_report, &command_ablate,   &command_eval,
    &command_detect,  &command_route,   &command_check,  &command_split,    &command_augment,
    &command_anchors, &command_info,    &command_bench,  &command_synth,    &command_selftest,
};

enum { EXIT_USAGE = 2 };

static void list_cfgs(FILE *stream) {
    char *folder = cfg_shipped_folder();
    char *networks = cfg_shipped_names(CFG_NETWORK), *recipes = cfg_shipped_names(CFG_RECIPE);
    if (folder)
        fprintf(stream, "\nA CFG or RECIPE is a file, or the name of one in %s:\n\nCFG:%s\nRECIPE:%s\n", folder,
                networks, recipes);
    free(folder);
    free(networks);
    free(recipes);
}

// The manual page and the completion (packaging/) are made from this text and from each command's.
static void list_commands(FILE *stream) {
    fputs("Espalier trains, prunes and explains YOLOv5 detectors.\n\nusage: espalier COMMAND [--help]\n\n", stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %-28s %s\n", commands[i]->name, commands[i]->arguments, commands[i]->summary);
    fputs(
        "\nDATA is a folder as a labelling tool left it, a darknet .data file, a YOLO data.yaml or a COCO JSON file.\n"
        "MODEL is a .safetensors file of Espalier's, a YOLOv5 .pt, or a darknet .weights with its cfg beside it.\n"
        "INPUT is an image, a video, a folder of them, a camera such as /dev/video0, or an rtsp:// stream.\n",
        stream);
    list_cfgs(stream);
}

static bool shares_its_work(const Command *command) {
    return command == &command_slim || command == &command_train || command == &command_finetune ||
           command == &command_ablate;
}

static int run(const Command *command, int count, char **words) {
    Parser parser = {.command = command->name,
                     .usage = command->arguments,
                     .summary = command->summary,
                     .arguments = words,
                     .argument_count = count};
    Error error = {0};
    bool ok = launch_join(shares_its_work(command), count, words, &error) &&
              (launch_is_follower() ? launch_follow(&error) : command->run(&parser, &error) || parser.helped);
    if (ok && (fflush(stdout) != 0 || ferror(stdout)))
        ok = FAIL(&error, "the results could not be written to stdout");
    if (!ok)
        log_note("error: %s", error.message);
    if (!ok && parser.misused)
        log_note("See 'espalier %s --help'.", command->name);
    int status = ok ? EXIT_SUCCESS : parser.misused ? EXIT_USAGE : EXIT_FAILURE;
    launch_leave(status);
    if (!ok)
        interrupt_deliver();
    return status;
}

int main(int count, char **words) {
    if (count == 3 && strcmp(words[1], "help") == 0) {
        words[1] = words[2];
        words[2] = "--help";
    }
    if (count < 2 || strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 || strcmp(words[1], "help") == 0) {
        list_commands(count < 2 ? stderr : stdout);
        return count < 2 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    if (strcmp(words[1], "--version") == 0) {
        puts("espalier " ESPALIER_VERSION);
        return EXIT_SUCCESS;
    }
    const char *names[COUNT_OF(commands)];
    for (int i = 0; i < COUNT_OF(commands); i++) {
        names[i] = commands[i]->name;
        if (strcmp(words[1], names[i]) == 0)
            return run(commands[i], count - 1, words + 1);
    }
    log_note("error: unknown command '%s'; did you mean %s?", words[1], text_nearest(words[1], names, COUNT_OF(names)));
    return EXIT_USAGE;
}
