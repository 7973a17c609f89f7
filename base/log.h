#pragma once

// A line on stderr, clear of any progress bar.
void log_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

// This thread's notes and warnings go to the listener instead, until it is NULL again.
void log_set_listener(void (*listener)(const char *line, void *context), void *context);
void log_ignore(const char *line, void *context); // a listener that drops them

// Redraws one line in place, on a terminal only; the next note or warning erases it.
void log_progress(double fraction, const char *format, ...) __attribute__((format(printf, 2, 3)));
void log_progress_end(void); // erases it now, as before printing results

double clock_seconds(void); // monotonic
