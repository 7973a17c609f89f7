// A report in the making: its page, and the models and runs that its figures compare.
#pragma once
#include "data/figure.h"
#include "infer/review.h"
#include "jobs/page.h"

#define REPORT_FILE "report.html"
#define FIGURE_FOLDER "figures"

// All that a report may write. Figures of one model among several are numbered.
#define FIGURE_FILES(name) FIGURE_FOLDER "/" name ".png", FIGURE_FOLDER "/" name ".svg"
#define SUBJECT_FILES(n)                                                                                               \
    FIGURE_FILES("pr" n), FIGURE_FILES("f1" n), FIGURE_FILES("ap" n), FIGURE_FILES("confusion" n),                     \
        FIGURE_FILES("misses" n), FIGURE_FILES("false-alarms" n), FIGURE_FILES("gammas" n), FIGURE_FILES("channels" n)
#define REPORT_FILES                                                                                                   \
    REPORT_FILE, FIGURE_FOLDER "/scores.csv", FIGURE_FILES("loss"), FIGURE_FILES("box-loss"),                          \
        FIGURE_FILES("object-loss"), FIGURE_FILES("class-loss"), FIGURE_FILES("map50"), FIGURE_FILES("map50-95"),      \
        FIGURE_FILES("precision"), FIGURE_FILES("recall"), FIGURE_FILES("detections"), FIGURE_FILES("gradcam"),        \
        SUBJECT_FILES(""), SUBJECT_FILES("-1"), SUBJECT_FILES("-2"), SUBJECT_FILES("-3"), SUBJECT_FILES("-4"),         \
        SUBJECT_FILES("-5"), SUBJECT_FILES("-6"), SUBJECT_FILES("-7"), SUBJECT_FILES("-8")

enum { MOST_SUBJECTS = 8 };

typedef struct {
    const char *name;
    const Model *model;
    const char *run;      // the folder with the logs of its training, or NULL
    const char *run_name; // in the legends of those
    Review review;        // set by the board
} Subject;

// The caller sets all but the page. Without `samples`, no network is run.
typedef struct {
    const char *folder;
    Subject subjects[MOST_SUBJECTS];
    int count;
    const Subset *samples;
    Device *device;
    Type precision;
    int threads;
    Page page;
} Board;

// Removes an earlier report from the folder: figures that the new one lacks would pass for its own.
bool board_clear(const Board *board, Error *error);

bool board_open(Board *board, const char *title, Error *error);

// Scores the subjects, then adds every figure and table that they allow. `summary` adds a table of the models first.
bool board_fill(Board *board, bool summary, Error *error);

// Writes the page if all went well so far, and releases the board.
bool board_close(Board *board, bool ok, Error *error);

// The rest is for the sections.

// Writes NAME.png and NAME.svg, and puts the figure on the page. `subject` is the one that it shows, or NULL for all.
bool board_add(Board *board, Figure figure, const char *name, const Subject *subject, const char *caption,
               Error *error);

void add_model_table(Board *board);
bool add_class_table(Board *board, Error *error);
bool add_training_figures(Board *board, Error *error);
bool add_channel_figures(Board *board, Error *error);
bool add_score_figures(Board *board, Error *error);
bool add_photo_figures(Board *board, Error *error);
bool add_mistake_figures(Board *board, Error *error);
