#include "train/history.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { NUMBER_SIZE = 26, MOST_LOG_BYTES = 64 << 20 };

static const char HEADER[] = "epoch,box_loss,object_loss,class_loss,precision,recall,map50,map50_95,rate,small_gammas,"
                             "images_per_second,seconds\n";

double fitness(double map50, double map50_95) {
    return 0.1 * map50 + 0.9 * map50_95;
}

int history_best(const History *history, int first) {
    int best = -1;
    double most = 0;
    for (int i = first; i < history->count; i++) {
        const double *measures = history->epochs[i].measures;
        double score = fitness(measures[MEASURE_MAP50], measures[MEASURE_MAP50_95]);
        if (best < 0 || score >= most) {
            best = i;
            most = score;
        }
    }
    return best;
}

char *history_print(const History *history) {
    char *text = NEW(char, (size_t)history->count *MEASURE_COUNT *NUMBER_SIZE + 1), *end = text;
    for (int i = 0; i < history->count; i++)
        for (int m = 0; m < MEASURE_COUNT; m++)
            end += snprintf(end, NUMBER_SIZE, "%.17g%c", history->epochs[i].measures[m],
                            m + 1 < MEASURE_COUNT ? ' ' : '\n');
    return text;
}

bool history_parse(const char *text, History *history) {
    *history = (History){0};
    while (text[strspn(text, " \n")]) {
        Epoch epoch;
        for (int m = 0; m < MEASURE_COUNT; m++) {
            char *end;
            epoch.measures[m] = strtod(text, &end);
            if (end == text)
                return false;
            text = end;
        }
        APPEND(history->epochs, history->count, epoch);
    }
    return true;
}

bool history_start_log(const History *history, const char *path, Error *error) {
    if (history->count == 0 || !file_exists(path))
        return file_write(path, HEADER, strlen(HEADER), error);
    char *text = file_read_text(path, MOST_LOG_BYTES, error);
    if (!text)
        return false;
    const char *end = text;
    for (int line = 0; line <= history->count && strchr(end, '\n'); line++)
        end = strchr(end, '\n') + 1;
    bool ok = file_write(path, text, (size_t)(end - text), error);
    free(text);
    return ok;
}

bool history_log(const History *history, double images_per_second, double seconds, const char *path, Error *error) {
    FILE *file = fopen(path, "ae");
    if (file) {
        fprintf(file, "%d", history->count);
        for (int m = 0; m < MEASURE_COUNT; m++)
            fprintf(file, ",%.5g", history->epochs[history->count - 1].measures[m]);
        fprintf(file, ",%.1f,%.3f\n", images_per_second, seconds);
    }
    return (file && fclose(file) == 0) || FAIL(error, "%s: cannot be written: %s", path, strerror(errno));
}
