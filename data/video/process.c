#include "data/video/process.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INPUT, OUTPUT, LOG, NOTES, PIPE_COUNT, PIPE_BYTES = 1 << 20 };

static char **join_arguments(const char *const *const *groups) {
    const char *const *common = WORDS("ffmpeg", "-nostdin", "-nostats", "-loglevel", "repeat+level+warning");
    char **arguments = NULL;
    int count = 0;
    for (const char *const *group = common; group; group = *groups++)
        for (; *group; group++)
            APPEND(arguments, count, (char *)*group);
    APPEND(arguments, count, NULL);
    return arguments;
}

// Returns an errno.
static int spawn(pid_t *id, FfmpegRole role, char *const *arguments, const int *theirs) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < PIPE_COUNT; i++) // in rising order, so none is overwritten before it is copied
        posix_spawn_file_actions_adddup2(&actions, theirs[i], i);
    sigset_t blocked;
    sigemptyset(&blocked);
    if (role == FFMPEG_ENCODES) // a service manager sends this to all of a service's processes
        sigaddset(&blocked, SIGTERM);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    // In a group of its own, Ctrl-C does not reach it.
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawnp(id, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

// The kernel signals a pipe's owner when the other end closes. A decoder that waits on a silent source would not
// notice our death otherwise.
static void kill_on_close(int their_end, pid_t id) {
    fcntl(their_end, F_SETOWN, id);
    fcntl(their_end, F_SETSIG, SIGKILL);
    fcntl(their_end, F_SETFL, O_ASYNC);
}

bool ffmpeg_start(Ffmpeg *ffmpeg, FfmpegRole role, const char *const *const *groups, Error *error) {
    int ours[PIPE_COUNT], theirs[PIPE_COUNT], opened = 0;
    for (int ends[2]; opened < PIPE_COUNT && pipe2(ends, O_CLOEXEC) == 0; opened++) {
        ours[opened] = ends[opened == INPUT];
        theirs[opened] = ends[opened != INPUT];
        fcntl(ours[opened], F_SETFL, O_NONBLOCK);
    }
    int failure = opened < PIPE_COUNT ? EMFILE : 0;
    pid_t id = 0;
    if (!failure) {
        char **arguments = join_arguments(groups);
        failure = spawn(&id, role, arguments, theirs);
        free(arguments);
    }
    if (!failure) {
        *ffmpeg = (Ffmpeg){.role = role,
                           .id = id,
                           .input = ours[INPUT],
                           .output = ours[OUTPUT],
                           .notes = ours[NOTES],
                           .log = ours[LOG]};
        fcntl(ours[role == FFMPEG_DECODES ? OUTPUT : INPUT], F_SETPIPE_SZ, PIPE_BYTES); // only speed depends on it
        if (role == FFMPEG_DECODES)
            kill_on_close(theirs[INPUT], id);
    }
    for (int i = 0; i < opened; i++) {
        close(theirs[i]);
        if (failure)
            close(ours[i]);
    }
    if (failure == ENOENT)
        return FAIL(error, "video needs the program ffmpeg, which is not on the PATH; install it, as with "
                           "'sudo apt-get install ffmpeg'");
    return !failure || FAIL(error, "ffmpeg could not be started: %s", strerror(failure));
}

static bool holds_any(const char *text, const char *const *parts) {
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts;
}

// The text of a line such as "[h264 @ 0x1] [error] text", if it tells of a fault.
static char *fault_in(char *line) {
    // These errors cost no pixel, and are usual in webcams' JPEG and in clips cut from longer ones.
    const char *const *harmless = WORDS("unable to decode APP fields", "mmco: unref short failure", "monotonically");
    const char *const *damage = WORDS("Packet corrupt", "corrupt input packet", "corrupt decoded frame");
    for (char *end; line[0] == '[' && (end = strstr(line, "] ")); line = end + 2) {
        if (text_starts_with(line, "[error] ") || text_starts_with(line, "[fatal] "))
            return holds_any(end, harmless) ? NULL : end + 2;
        if (text_starts_with(line, "[warning] "))
            return holds_any(end, damage) ? end + 2 : NULL;
    }
    return NULL;
}

static void consider_line(Ffmpeg *ffmpeg) {
    char *text = ffmpeg->complaint[0] ? NULL : fault_in(ffmpeg->line);
    if (!text)
        return;
    char *cause = strrchr(text, ':'); // of "SOURCE: cause"
    if (cause && cause[1] == ' ' && (text_starts_with(text, "file:") || strncasecmp(text, "rtsp", 4) == 0))
        text = cause + 2;
    for (const char *const *scheme = WORDS("rtsp://", "rtsps://"); *scheme; scheme++) {
        char *address = strcasestr(text, *scheme);
        if (address)
            *address = 0;
    }
    snprintf(ffmpeg->complaint, sizeof ffmpeg->complaint, "%s", text_trim(text));
}

// False at the log's end.
static bool read_log(Ffmpeg *ffmpeg) {
    char bytes[4096];
    ssize_t count = read(ffmpeg->log, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] == '\n') {
            ffmpeg->line[ffmpeg->line_length] = 0;
            ffmpeg->line_length = 0;
            consider_line(ffmpeg);
        } else if (ffmpeg->line_length + 1 < sizeof ffmpeg->line) {
            ffmpeg->line[ffmpeg->line_length++] = bytes[i];
        }
    }
    return count != 0;
}

void ffmpeg_await(Ffmpeg *ffmpeg, int descriptor) {
    struct pollfd watched[] = {{descriptor, descriptor == ffmpeg->input ? POLLOUT : POLLIN, 0},
                               {ffmpeg->log, POLLIN, 0}};
    if (poll(watched, COUNT_OF(watched), 100) > 0 && watched[1].revents)
        read_log(ffmpeg);
}

static void describe_status(Ffmpeg *ffmpeg, int status) {
    if (WIFSIGNALED(status))
        snprintf(ffmpeg->complaint, sizeof ffmpeg->complaint, "ended by signal %d", WTERMSIG(status));
    else
        snprintf(ffmpeg->complaint, sizeof ffmpeg->complaint, "ended with status %d", WEXITSTATUS(status));
}

static bool reap(Ffmpeg *ffmpeg) {
    close(ffmpeg->output);
    close(ffmpeg->notes);
    fcntl(ffmpeg->log, F_SETFL, 0);
    while (read_log(ffmpeg))
        continue;
    close(ffmpeg->log);
    int status = 0;
    while (waitpid(ffmpeg->id, &status, 0) < 0 && errno == EINTR)
        continue;
    ffmpeg->id = 0;
    if (status && !ffmpeg->complaint[0])
        describe_status(ffmpeg, status);
    return !status;
}

bool ffmpeg_end(Ffmpeg *ffmpeg) {
    if (!ffmpeg->id)
        return !ffmpeg->complaint[0];
    // Closing its input ends an encoder, but would kill a decoder before it has told its status.
    bool encodes = ffmpeg->role == FFMPEG_ENCODES;
    if (encodes)
        close(ffmpeg->input);
    bool ok = reap(ffmpeg);
    if (!encodes)
        close(ffmpeg->input);
    return ok;
}

void ffmpeg_kill(Ffmpeg *ffmpeg) {
    if (ffmpeg->id)
        kill(-ffmpeg->id, SIGKILL); // its group, in case it is a wrapper script
    ffmpeg_end(ffmpeg);
}

static const char *timing_option = "-fps_mode";

// Version 5.1 brought that name, and later ones have dropped the old one, which Jetsons' Ubuntu still needs.
static void choose_timing_option(void) {
    Ffmpeg ffmpeg;
    Error ignored;
    if (ffmpeg_start(&ffmpeg, FFMPEG_DECODES, (const char *const *[]){WORDS(timing_option, "passthrough"), NULL},
                     &ignored) &&
        !ffmpeg_end(&ffmpeg) && strstr(ffmpeg.complaint, "Unrecognized option"))
        timing_option = "-vsync";
}

const char *ffmpeg_timing_option(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_timing_option);
    return timing_option;
}
