#include "train/history.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { NUMBER_SIZE = 26 };

double fitness(double map50, double map50_95) {
    return 0.1 * map50 + 0.9 * map50_95;
}

int history_best(const History *history, int first) {
    int best = -1;
    double most = 0;
    for (int i = first; i < history->count; i++) {
        const double *measures = history->epochs[i].measures;
        double score = fitness(measures[MEASURE_MAP50], measures[MEASURE_MAP50_95]);
        if (score >= most) {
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
