#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static _Thread_local void (*thread_listener)(const char *line, void *context);
static _Thread_local void *thread_context;

void log_set_listener(void (*listener)(const char *line, void *context), void *context) {
    thread_listener = listener;
    thread_context = context;
}

void log_ignore(const char *line, void *context) {
    (void)line, (void)context;
}

static void write_line(const char *prefix, const char *format, va_list arguments) {
    if (thread_listener) {
        char line[2048];
        vsnprintf(line, sizeof line, format, arguments);
        thread_listener(line, thread_context);
        return;
    }
    flockfile(stderr);
    fprintf(stderr, "%s%s", isatty(STDERR_FILENO) ? ERASE_LINE : "", prefix);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void log_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_progress(double fraction, const char *format, ...) {
    enum { CELLS = 16 };
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    char bar[CELLS + 1] = {0}, text[256];
    for (int i = 0; i < CELLS; i++)
        bar[i] = i + 0.5 < fraction * CELLS ? '#' : '-';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    // A line that wraps cannot be redrawn.
    int room = window.ws_col > CELLS + 4 ? window.ws_col - CELLS - 4 : 60;
    fprintf(stderr, ERASE_LINE "[%s] %.*s", bar, room, text);
}

void log_progress_end(void) {
    if (isatty(STDERR_FILENO))
        fputs(ERASE_LINE, stderr);
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
