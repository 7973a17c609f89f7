// Everything that decides what a training run learns, apart from its model and its data. docs/recipes.md has the keys.
#pragma once
#include "data/anchors.h"
#include "data/loader.h"
#include "prune/prune.h"
#include "prune/scores.h"

typedef enum { CURVE_LINEAR, CURVE_COSINE } Curve;

// What becomes of the heads of starting weights that were made for other classes.
typedef enum { HEADS_FRESH, HEADS_INHERIT } HeadPolicy;

// Whether BN takes its statistics over the images of all the processes of a team.
typedef enum { SYNC_BN_AUTO, SYNC_BN_ON, SYNC_BN_OFF } SyncPolicy;

// As files and options spell them.
extern const char *const anchor_words[ANCHORS_KEEP + 1];
extern const char *const optimizer_words[OPTIMIZER_ADAMW + 1];
extern const char *const curve_words[CURVE_COSINE + 1];

enum { SPARSITY_AUTO = -1, MOST_EPOCHS = 100000, MOST_BATCH = 4096, MOST_SIZE = 8192, FREEZE_SIZE = 1024 };

typedef struct {
    int epochs;   // 0: sized from the data
    float length; // a factor on the epochs that are sized from the data
    int size;     // 0: the model's
    int batch, seed;
    int patience;       // epochs without a better score before training stops; 0 never stops
    int keep_every;     // epochs between models that are kept, beside the best and the last; 0 keeps none
    int validate_every; // epochs, counted back from the last
    HeadPolicy heads;
    AnchorPolicy anchors;
    SyncPolicy sync_bn;
    char freeze[FREEZE_SIZE]; // layer names and FIRST..LAST ranges, set apart by commas

    Optimizer optimizer;
    float rate, momentum, second_momentum, decay, clip;
    int nominal_batch; // gradients are summed over about this many images
    float average_decay, average_ramp;
    float average_share; // the average reaches back over at least this share of the steps so far

    Curve curve;
    float final_rate; // as a share of `rate`
    float warmup_epochs, warmup_momentum, warmup_bias_rate;
    int warmup_batches; // at least

    float box_gain, object_gain, class_gain, anchor_ratio; // for three levels, 640 pixels and 80 classes
    float balance[MOST_LEVELS];
    DistillSettings distill; // counts only with a teacher

    Augmentation augmentation;
    float plain_share; // of the epochs, at the end, without mosaic and mixup

    float sparsity;       // lambda, 0 or SPARSITY_AUTO
    float sparsity_start; // the share of the epochs before `auto` starts to push

    GoalKind goal; // what `auto` steers towards and `slim` cuts to
    float goal_value;
    ScoreKind score;
    int rounds;
    int slim_distills; // from its dense model
    float most_drop;   // of mAP50, in a search for the fastest model; negative for no search

    // Stages that go on from a trained model: their shares of slim's epochs, and their factors on `rate`.
    float sparse_share, sparse_rate, finetune_share, finetune_rate;
} Recipe;

Recipe recipe_defaults(void);

// Changes the keys that the file has.
bool recipe_read(Recipe *recipe, const char *path, Error *error);

// The same for a file that recipe_print wrote. Keys that were added since then get the values that change nothing.
// Fails if it lacks any other.
bool recipe_read_printed(Recipe *recipe, const char *path, Error *error);

// Every key, as text that recipe_read turns into the same recipe. The caller frees it.
char *recipe_print(const Recipe *recipe);

// Text that tells recipes apart, and stays the same when a later version adds keys. The caller frees it.
char *recipe_identity(const Recipe *recipe);

// The first key in which they differ, or NULL.
const char *recipe_difference(const Recipe *first, const Recipe *second);

// A change of optimiser brings that optimiser's usual rates with it.
void recipe_set_optimizer(Recipe *recipe, Optimizer optimizer);

// "auto", or a lambda from 0 to 1.
bool recipe_set_sparsity(Recipe *recipe, const char *text, Error *error);
bool recipe_set_freeze(Recipe *recipe, const char *text, Error *error);

// For going on from a model that is already trained on this data: a lower rate and a short warm-up.
Recipe recipe_continued(const Recipe *recipe, float rate_factor);

// The stages after the dense one, for the recipe's goal. Shares are of the epochs that a shallow cut would take, and
// `length` is all three stages' sum.
typedef struct {
    double sparse_share, finetune_share, length, sparse_rate, finetune_rate;
} Recovery;

Recovery recipe_recovery(const Recipe *recipe);

LossSettings recipe_loss(const Recipe *recipe, const Heads *heads, int size);
