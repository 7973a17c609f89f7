#include "nn/backend/cuda/tuner.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { KEY_SIZE = 96, REPEATS = 4, MOST_CACHE_BYTES = 16 << 20 };

static FindMethods *const finders[] = {find_cublas_methods, find_cudnn_methods};

typedef struct {
    char key[KEY_SIZE];
    bool measured;
    int finder, rank;
    Method *method; // built on first use
} Choice;

struct Tuner {
    Card *card;
    char *path; // NULL without a cache folder
    Choice *choices;
    int choice_count;
    bool saves, changed;
};

// Ranks mean something only to one card and one version of the libraries.
static char *cache_path(const Card *card) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool named = cache && *cache;
    if (!named && !home)
        return NULL;
    char *version = libraries_version(), *name = text_format("%s %s", card->device.name, version);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? (char)tolower((unsigned char)*letter) : '-';
    char *path = text_format("%s%s/espalier/%s.txt", named ? cache : home, named ? "" : "/.cache", name);
    free(version);
    free(name);
    return path;
}

// A line is: key finder rank.
static void read_choice(Tuner *tuner, char *line) {
    const char *key = strsep(&line, " "), *finder_word = strsep(&line, " ");
    double finder, rank;
    if (!line || strlen(key) >= KEY_SIZE || !text_to_number(finder_word, &finder) || !text_to_number(line, &rank) ||
        finder < 0 || finder >= COUNT_OF(finders) || rank < 0 || rank > 1000)
        return;
    Choice choice = {.measured = true, .finder = (int)finder, .rank = (int)rank};
    snprintf(choice.key, sizeof choice.key, "%s", key);
    APPEND(tuner->choices, tuner->choice_count, choice);
}

Tuner *tuner_create(Card *card, bool saves) {
    Tuner *tuner = NEW(Tuner, 1);
    *tuner = (Tuner){.card = card, .path = cache_path(card), .saves = saves};
    Error ignored;
    char *text = tuner->path ? file_read_text(tuner->path, MOST_CACHE_BYTES, &ignored) : NULL;
    for (char *rest = text, *line; text && (line = text_next_line(&rest));)
        read_choice(tuner, line);
    free(text);
    return tuner;
}

void tuner_save(Tuner *tuner) {
    if (!tuner->saves || !tuner->changed || !tuner->path)
        return;
    char *text = NULL, *folder = path_folder(tuner->path);
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    for (const Choice *choice = tuner->choices; choice != tuner->choices + tuner->choice_count; choice++)
        if (choice->measured)
            fprintf(stream, "%s %d %d\n", choice->key, choice->finder, choice->rank);
    fclose(stream);
    Error ignored;
    tuner->changed = !(folder_create(folder, &ignored) && file_write(tuner->path, text, size, &ignored));
    free(text);
    free(folder);
}

void tuner_free(Tuner *tuner) {
    if (!tuner)
        return;
    for (int i = 0; i < tuner->choice_count; i++)
        if (tuner->choices[i].method)
            tuner->choices[i].method->free(tuner->choices[i].method);
    free(tuner->choices);
    free(tuner->path);
    free(tuner);
}

typedef struct {
    Card *card;
    const Method *method;
    Operands operands;
} Trial;

static bool run_trial(const Trial *trial, Error *error) {
    return trial->method->run(trial->method, trial->card, &trial->card->main, trial->operands, error);
}

static bool repeat_trial(void *trial, Error *error) {
    for (int i = 0; i < REPEATS; i++)
        if (!run_trial(trial, error))
            return false;
    return true;
}

// Timed as a graph, as it will run: launching a small kernel takes longer than running it. Infinite on failure.
static float time_trial(Trial *trial, float best) {
    cudaStream_t stream = trial->card->main.stream;
    cudaGraphExec_t graph = NULL;
    cudaEvent_t start = NULL, end = NULL;
    Error error;
    float least = INFINITY, elapsed;
    bool ok = run_trial(trial, &error) && capture_graph(trial->card, repeat_trial, trial, &graph, &error) &&
              CUDA(cudaGraphUpload(graph, stream), &error) && CUDA(cudaEventCreate(&start), &error) &&
              CUDA(cudaEventCreate(&end), &error);
    for (int round = 0; ok && round < 3 && (round == 0 || least < 2 * best); round++) {
        ok = CUDA(cudaEventRecord(start, stream), &error) && CUDA(cudaGraphLaunch(graph, stream), &error) &&
             CUDA(cudaEventRecord(end, stream), &error) && CUDA(cudaEventSynchronize(end), &error) &&
             CUDA(cudaEventElapsedTime(&elapsed, start, end), &error);
        least = ok ? fminf(least, elapsed) : INFINITY;
    }
    if (graph)
        cudaGraphExecDestroy(graph);
    if (start)
        cudaEventDestroy(start);
    if (end)
        cudaEventDestroy(end);
    return least;
}

static void search(Tuner *tuner, Choice *choice, const Problem *problem, Operands operands, bool measure) {
    float best = INFINITY;
    for (int finder = 0; finder < COUNT_OF(finders) && (measure || !choice->method); finder++) {
        Method *methods[MOST_METHODS];
        int count = finders[finder](tuner->card, problem, ANY_RANK, measure ? MOST_METHODS : 1, methods);
        for (int i = 0; i < count; i++) {
            Method *loser = methods[i];
            float elapsed = measure ? time_trial(&(Trial){tuner->card, methods[i], operands}, best) : 0;
            if (elapsed < best) {
                best = elapsed;
                loser = choice->method;
                choice->method = methods[i];
                choice->finder = finder;
                choice->rank = methods[i]->rank;
            }
            if (loser)
                loser->free(loser);
        }
    }
    choice->measured = measure && choice->method;
    tuner->changed |= choice->measured;
}

static Choice *find_choice(Tuner *tuner, const Problem *problem, bool measure) {
    Choice wanted = {0};
    Shape x = problem->x;
    const char *result = problem->kind == OP_CONV ? "y" : problem->kind == OP_CONV_INPUT_GRADIENT ? "dx" : "dw";
    snprintf(wanted.key, sizeof wanted.key, "%s,%s,%s,%dx%dx%dx%d,%d,k%d,s%d,p%d", result, type_name(problem->type),
             type_name(problem->y_type), x.batch, x.height, x.width, x.channels, problem->y.channels, problem->size,
             problem->stride, problem->pad);
    for (Choice *choice = tuner->choices; choice != tuner->choices + tuner->choice_count; choice++)
        if ((choice->measured || !measure) && strcmp(choice->key, wanted.key) == 0)
            return choice;
    APPEND(tuner->choices, tuner->choice_count, wanted);
    return &tuner->choices[tuner->choice_count - 1];
}

const Method *tuner_choose(Tuner *tuner, const Problem *problem, Operands operands, bool measure, Error *error) {
    Choice *choice = find_choice(tuner, problem, measure);
    if (choice->method)
        return choice->method;
    if (!choice->measured || !finders[choice->finder](tuner->card, problem, choice->rank, 1, &choice->method))
        search(tuner, choice, problem, operands, measure);
    if (!choice->method)
        return FAIL_NULL(error, "neither cuDNN nor cuBLAS can compute the convolution %s", choice->key);
    // A first run loads its code, which must not happen inside a capture.
    return run_trial(&(Trial){tuner->card, choice->method, operands}, error) ? choice->method : NULL;
}
