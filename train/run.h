// The start of a job that trains: its inputs, all checked before anything is written, and its folder.
#pragma once
#include "train/trainer.h"

#define RECIPE_FILE "recipe.cfg"
#define SPLIT_FILE "split.json"
#define LATENCY_FILE "latency.cfg"
#define ANCHORS_FILE "anchors.png"
// A new run's recipe, there from before its first change to the folder until its first checkpoint. While it exists,
// the folder holds nothing to keep or to go on from.
#define STARTING_FILE "starting.cfg"

typedef struct {
    const char *cfg;     // NULL takes the architecture from `weights`
    double width;        // in place of the cfg's width_multiple, unless 0
    const char *weights; // NULL starts from scratch
    const char *teacher; // NULL for none
    const char *data, *folder;
    DatasetOptions reading; // of `data`; the run decides what is decoded
    Dataset *dataset;       // NULL, or `data` as run_open_data left it, for several runs to share
    const char *split;      // with `dataset`: the record of its split, if it has one
    const char *latency;    // a table for a speedup, or NULL to measure one
    Recipe recipe;
    bool resume, overwrite;
    bool prunes; // the job will cut to the recipe's goal, which must be possible
    int least_epochs;
    double epoch_share; // of the epochs that suit the data, for a recipe that gives none
    // What the job writes besides the files above, ended by NULL. The first is its first checkpoint.
    const char *const *outputs;
} RunRequest;

typedef struct {
    DatasetOptions options;
    unsigned signature; // of the images and labels that were read
} RunReading;

typedef struct {
    Workshop workshop; // the caller sets all but the subsets and the goal
    Dataset *dataset;
    RunReading reading; // zero if the data set is shared
    Model *model;       // to start from, with its anchors and the split's record
    Model *teacher;     // the request's, which the workshop borrows
    Recipe recipe;      // with its epochs and size
    Latencies latencies;
    const char *folder;
    int lock;      // a descriptor, or 0
    bool is_taken; // the folder has been marked as this new run's
    bool shares_dataset, has_new_classes;
} Run;

// A share of the epochs for training, sparsity and fine-tuning together. Fewer images need more of them.
int run_epochs_for(const RunRequest *request, int images, double share);

// The recipe of the run in a folder. Fails if there is none to resume.
bool run_read_recipe(const RunRequest *request, Recipe *recipe, Error *error);

// For a request to resume: takes the recipe that the run began with. A run without a checkpoint begins again, and the
// request then no longer says `resume`.
bool run_recall(RunRequest *request, Error *error);

// `run` starts zeroed, apart from its workshop, and is closed even after a failure.
bool run_open(Run *run, const RunRequest *request, Error *error);
void run_close(Run *run);

// The steps of run_open, for a job of many runs. The first two write nothing.
bool run_check(Run *run, const RunRequest *request, Error *error);
// Splits the data as `known` says, if that is a record of it. The caller frees `*record`.
bool run_open_data(Run *run, const RunRequest *request, const char *known, char **record, Error *error);
bool run_check_folder(const RunRequest *request, Error *error); // whether a new run may write there; changes nothing
bool run_is_starting(const char *folder);
bool run_lock(Run *run, Error *error); // creates the folder; may be repeated
// Locks the folder for a new run, writes its STARTING_FILE, and removes an old run if it may.
bool run_clear(Run *run, const RunRequest *request, const char *recipe, Error *error);
// Refuses the first of the request's outputs that exists, or with `clear` removes them all.
bool run_claim(const RunRequest *request, bool clear, Error *error);
bool run_write_text(const Run *run, const char *name, const char *text, Error *error);
