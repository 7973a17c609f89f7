// Precision-recall and F1 curves, each class's average precision, and the confusion matrix.
#include "base/memory.h"
#include "base/text.h"
#include "data/matrix.h"
#include "data/plot.h"
#include "jobs/figures/board.h"

enum {
    MOST_NAMED = 6,   // curves; of more classes, half as many of the best and of the worst are named
    MOST_SHOWN = 100, // classes in a figure; the tables hold them all
};

typedef struct {
    int class_index;
    double value;
} Ranked;

static int compare_ranked(const void *first, const void *second) {
    const Ranked *a = first, *b = second;
    return a->value != b->value ? (a->value < b->value) - (a->value > b->value) : a->class_index - b->class_index;
}

// The classes that have labels, best first. Of too many, the best and the worst. The caller frees them.
static Ranked *rank_classes(const Subject *subject, int *count) {
    const Scores *classes = subject->review.evaluation.classes;
    Ranked *ranked = NEW(Ranked, subject->model->graph.heads.class_count);
    *count = 0;
    for (int i = 0; i < subject->model->graph.heads.class_count; i++)
        if (classes[i].label_count)
            ranked[(*count)++] = (Ranked){i, classes[i].map50};
    qsort(ranked, (size_t)*count, sizeof *ranked, compare_ranked);
    for (int i = MOST_SHOWN / 2; *count > MOST_SHOWN && i < MOST_SHOWN; i++)
        ranked[i] = ranked[*count - MOST_SHOWN + i];
    *count = LESSER(*count, MOST_SHOWN);
    return ranked;
}

// One class's, or with NONE the mean of those that have labels. The legend gives its AP50, or its F1 as in the tables.
static void add_curve(Sketch *sketch, const Subject *subject, int class_index, bool f1, const char *name, Style style) {
    const Evaluation *evaluation = &subject->review.evaluation;
    const Scores *scores = class_index == NONE ? &evaluation->all : &evaluation->classes[class_index];
    char *key = name ? text_format(ISOLATED " %.3f", name, f1 ? scores->f1 : scores->map50) : NULL;
    Points points = sketch_add(sketch, key, MARK_LINE, style, CURVE_POINTS);
    free(key);
    int count = 0;
    for (int index = 0; index < subject->model->graph.heads.class_count; index++) {
        if (class_index == NONE ? !evaluation->classes[index].label_count : index != class_index)
            continue;
        const Curves *curves = &subject->review.curves[index];
        for (int i = 0; i < CURVE_POINTS; i++)
            points.y[i] += f1 ? curves->f1[i] : curves->precision[i];
        count++;
    }
    for (int i = 0; i < CURVE_POINTS; i++) {
        points.x[i] = (float)i / (CURVE_POINTS - 1);
        points.y[i] /= (float)count;
    }
}

// Where all classes are named, each has the same colour in every model's figure.
static int place_by_class(const Ranked *ranked, int count, int index) {
    int place = 0;
    for (int i = 0; i < count; i++)
        place += ranked[i].class_index < ranked[index].class_index;
    return place;
}

static void add_class_curves(Sketch *sketch, const Subject *subject, bool f1) {
    int count;
    Ranked *ranked = rank_classes(subject, &count);
    for (int i = MOST_NAMED / 2; i < count - MOST_NAMED / 2; i++)
        add_curve(sketch, subject, ranked[i].class_index, f1, NULL, (Style){.ink = PLOT_FAINT, .width = 0.6F});
    for (int i = 0, named = 0; i < count; i++)
        if (i < MOST_NAMED / 2 || i >= count - MOST_NAMED / 2)
            add_curve(sketch, subject, ranked[i].class_index, f1, subject->model->class_names[ranked[i].class_index],
                      (Style){.ink = plot_ink(count > MOST_NAMED ? named++ : place_by_class(ranked, count, i)),
                              .width = count > 1 ? 1.3F : 0});
    if (count > 1)
        add_curve(sketch, subject, NONE, f1, "all classes", (Style){.ink = PLOT_DARK, .width = 2.4F});
    if (count > MOST_NAMED)
        sketch_add(sketch, "others", MARK_LINE, (Style){.ink = PLOT_FAINT}, 0);
    free(ranked);
}

// Of one subject's classes, or with NULL of every subject's mean.
static bool add_curves(Board *board, const Subject *subject, bool f1, Error *error) {
    Sketch sketch = {.plot = {.x_label = f1 ? "confidence" : "recall",
                              .y_label = f1 ? "F1" : "precision",
                              .x_share = true,
                              .y_share = true}};
    if (subject)
        add_class_curves(&sketch, subject, f1);
    for (int i = 0; !subject && i < board->count; i++)
        add_curve(&sketch, &board->subjects[i], NONE, f1, board->subjects[i].name, (Style){.ink = plot_ink(i)});
    const char *caption = f1 ? "F1 at IoU 0.5. The legend gives it at the confidence where the classes' mean peaks."
                             : "Precision and recall at IoU 0.5. The legend gives the average precision.";
    bool ok = board_add(board, plot_figure(&sketch.plot), f1 ? "f1" : "pr", subject, caption, error);
    sketch_free(&sketch);
    return ok;
}

// For more classes than the curves can name.
static bool add_ranking(Board *board, const Subject *subject, Error *error) {
    int count;
    Ranked *ranked = rank_classes(subject, &count);
    Sketch sketch = {.plot = {.x_label = "average precision", .x_share = true}};
    Points loose = sketch_add(&sketch, "AP50", MARK_ROW_BARS, (Style){.ink = PLOT_FAINT}, count);
    Points strict = sketch_add(&sketch, "AP50-95", MARK_ROW_BARS, (Style){.ink = plot_ink(0)}, count);
    for (int row = 0; row < count; row++) {
        int class_index = ranked[count - 1 - row].class_index;
        const Scores *scores = &subject->review.evaluation.classes[class_index];
        loose.x[row] = (float)scores->map50;
        strict.x[row] = (float)scores->map50_95;
        loose.y[row] = strict.y[row] = (float)row;
        sketch_add_row(&sketch, text_copy(subject->model->class_names[class_index]));
        sketch_add_note(&sketch, text_format("%d label%s", scores->label_count, scores->label_count == 1 ? "" : "s"));
    }
    const char *caption = count < MOST_SHOWN ? "The classes, best first." : "The best and the worst classes.";
    bool ok = count <= MOST_NAMED || board_add(board, plot_figure(&sketch.plot), "ap", subject, caption, error);
    sketch_free(&sketch);
    free(ranked);
    return ok;
}

// Gives a row to each class that was labelled or detected, in the model's order. Of too many, the rarest share one.
// `rows` starts as zeros, and has the background's at NONE. Returns their number.
static int assign_rows(const Subject *subject, int *rows, const char **names) {
    const Review *review = &subject->review;
    int class_count = subject->model->graph.heads.class_count, side = 0;
    for (int i = 0; i < review->pairing_count; i++) {
        rows[review->pairings[i].labelled]++;
        rows[review->pairings[i].detected]++;
    }
    Ranked *ranked = NEW(Ranked, class_count);
    for (int i = 0; i < class_count; i++)
        ranked[i] = (Ranked){i, rows[i]};
    qsort(ranked, (size_t)class_count, sizeof *ranked, compare_ranked);
    bool others = class_count > MOST_SHOWN && ranked[MOST_SHOWN].value > 0;
    for (int i = MOST_SHOWN; i < class_count; i++)
        rows[ranked[i].class_index] = 0;
    free(ranked);
    for (int i = 0; i < class_count; i++) {
        if (rows[i])
            names[side++] = subject->model->class_names[i];
        rows[i] = rows[i] ? side - 1 : MOST_SHOWN;
    }
    if (others)
        names[side++] = "(other classes)";
    names[side] = "(background)";
    rows[NONE] = side;
    return side + 1;
}

static bool add_confusion(Board *board, const Subject *subject, Error *error) {
    const char *names[MOST_SHOWN + 2];
    int *places = NEW(int, subject->model->graph.heads.class_count + 1), *rows = places - NONE;
    int side = assign_rows(subject, rows, names), *counts = NEW(int, side *side);
    for (int i = 0; i < subject->review.pairing_count; i++)
        counts[rows[subject->review.pairings[i].labelled] * side + rows[subject->review.pairings[i].detected]]++;
    char *caption =
        text_format("Confusion at confidence %g and IoU 0.5. The last column holds the misses, and the last "
                    "row the false alarms.",
                    REVIEW_CONFIDENCE);
    Matrix matrix = {"labelled", "detected", names, counts, side};
    bool ok = board_add(board, matrix_figure(&matrix), "confusion", subject, caption, error);
    free(caption);
    free(counts);
    free(places);
    return ok;
}

bool add_score_figures(Board *board, Error *error) {
    page_section(&board->page, "Precision and recall");
    bool ok = board->count == 1 || (add_curves(board, NULL, false, error) && add_curves(board, NULL, true, error));
    for (int i = 0; ok && i < board->count; i++)
        ok =
            add_curves(board, &board->subjects[i], false, error) && add_curves(board, &board->subjects[i], true, error);
    for (int i = 0; ok && i < board->count; i++)
        ok = add_ranking(board, &board->subjects[i], error);
    page_section(&board->page, "Confusion");
    for (int i = 0; ok && i < board->count; i++)
        ok = add_confusion(board, &board->subjects[i], error);
    return ok;
}
