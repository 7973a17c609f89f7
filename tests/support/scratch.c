#include "tests/support/scratch.h"

#include "base/files.h"
#include "base/memory.h"

#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *folder, **paths;
static int path_count;

static void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "test set-up failed: %s\n", what);
    abort();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = path_join(parent ? parent : "/tmp", "espalier-test-XXXXXX");
        require(mkdtemp(folder) != NULL, "no temporary folder");
        atexit(remove_folder);
    }
    APPEND(paths, path_count, path_join(folder, name));
    return paths[path_count - 1];
}

void put_bytes(const char *path, const void *bytes, size_t size) {
    Error error;
    char *parent = path_folder(path);
    require(folder_create(parent, &error) && file_write(path, bytes, size, &error), error.message);
    free(parent);
}

void put_text(const char *path, const char *text) {
    put_bytes(path, text, strlen(text));
}

const char *scratch_text(const char *name, const char *text) {
    const char *path = scratch_path(name);
    put_text(path, text);
    return path;
}

const char *program_path(void) {
    const char *program = getenv("ESPALIER");
    return program ? program : "build/espalier";
}

Outcome run_program(const char *const *arguments) {
    return run_other(program_path(), arguments);
}

Outcome run_other(const char *program, const char *const *arguments) {
    enum { MOST_ARGUMENTS = 64, LARGEST_OUTPUT = 64 << 20 };
    static char *outputs[2];
    const char *words[MOST_ARGUMENTS + 2] = {program};
    const char *files[] = {scratch_path(".stdout"), scratch_path(".stderr")};
    for (int i = 0; i < MOST_ARGUMENTS && arguments[i]; i++)
        words[i + 1] = arguments[i];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 2; i++)
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO + i, files[i], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int status = 0;
    require(posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ) == 0 &&
                waitpid(child, &status, 0) == child,
            "a program cannot be run; is $ESPALIER right?");
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < 2; i++) {
        Error error;
        size_t size;
        free(outputs[i]);
        outputs[i] = file_read(files[i], LARGEST_OUTPUT, &size, &error);
        require(outputs[i] != NULL, error.message);
    }
    return (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, outputs[0], outputs[1]};
}
