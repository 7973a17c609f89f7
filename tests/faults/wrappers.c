// Makes the program fail as $FAULT says: "KIND N", with N counted from 1.
//     full      the Nth change to the disk fails with ENOSPC, a write after half of its bytes
//     kill      SIGKILL comes in its place, or in the middle of a write
//     int, term that signal comes after the Nth run of an engine; twice: two of SIGINT
//     count     says at the end how many changes and runs there were
// With these, every epoch is saved, so that the numbers are the same in each run. $BRIEF leaves out timings and
// reports.
#include "jobs/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRAP(type, name, ...)                                                                                          \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                                            \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                                            \
    type wrap_##name(__VA_ARGS__)

static char kind[8];
static long target, changes, runs;
static _Thread_local int written = -1; // the file that is open for writing
static bool brief, no_room;

__attribute__((constructor)) static void read_fault(void) {
    const char *fault = getenv("FAULT"), *space = fault ? strchr(fault, ' ') : NULL;
    if (space) {
        snprintf(kind, sizeof kind, "%.*s", (int)(space - fault), fault);
        target = strtol(space, NULL, 10);
    }
    brief = getenv("BRIEF") != NULL;
}

static bool is(const char *name) {
    return strcmp(kind, name) == 0;
}

__attribute__((destructor)) static void say_counts(void) {
    if (is("count"))
        fprintf(stderr, "counted %ld %ld\n", changes, runs);
}

static bool is_due(void) {
    return ++changes == target && (is("full") || is("kill"));
}

static int strike(void) {
    if (is("kill"))
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

WRAP(int, open, const char *path, int flags, ...) {
    if (!(flags & O_CREAT))
        return real_open(path, flags);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    written = is_due() ? strike() : real_open(path, flags, mode);
    return written;
}

WRAP(ssize_t, write, int file, const void *bytes, size_t size) {
    if (file != written)
        return real_write(file, bytes, size);
    if (no_room)
        return strike();
    no_room = is_due();
    return real_write(file, bytes, no_room ? size / 2 : size);
}

WRAP(int, fsync, int file) {
    return is_due() ? strike() : real_fsync(file);
}

// A network file system may report a full disk only here.
WRAP(int, close, int file) {
    int result = real_close(file);
    if (file != written)
        return result;
    written = -1;
    return is_due() ? strike() : result;
}

WRAP(int, rename, const char *from, const char *to) {
    return is_due() ? strike() : real_rename(from, to);
}

WRAP(int, unlink, const char *path) {
    return is_due() ? strike() : real_unlink(path);
}

WRAP(int, mkdir, const char *path, mode_t mode) {
    return is_due() ? strike() : real_mkdir(path, mode);
}

WRAP(bool, engine_run, Engine *engine, Error *error) {
    bool ok = real_engine_run(engine, error);
    if (++runs != target)
        return ok;
    if (is("twice"))
        raise(SIGINT);
    if (is("twice") || is("int") || is("term"))
        raise(is("term") ? SIGTERM : SIGINT);
    return ok;
}

WRAP(bool, train, const Workshop *workshop, const Model *start, const Recipe *recipe, const char *stage,
     const char *folder, Trained *trained, Error *error) {
    Workshop own = *workshop;
    if (is("full") || is("kill") || is("count"))
        own.save_spacing = 0;
    return real_train(&own, start, recipe, stage, folder, trained, error);
}

WRAP(bool, variants_time, Variant *variants, int count, Device *device, Type precision, Error *error) {
    return brief || real_variants_time(variants, count, device, precision, error);
}

WRAP(bool, report_write, const Run *run, const Slimming *slimming, Error *error) {
    return brief || real_report_write(run, slimming, error);
}

WRAP(bool, report_write_training, const Run *run, const Trained *trained, Error *error) {
    return brief || real_report_write_training(run, trained, error);
}
