#include "jobs/ablate/tables.h"

#include "base/memory.h"
#include "base/text.h"
#include "jobs/grid.h"

#include <math.h>

const char *const study_score_keys[STUDY_SCORES] = {"precision", "recall", "f1", "map50", "map50_95"};
const char *const study_cost_keys[COST_COUNT] = {"parameters", "gflops", "megabytes", "frames_per_second"};

static const char *const score_headings[STUDY_SCORES] = {"P", "R", "F1", "mAP50", "mAP50-95"};
static const char *const cost_headings[COST_COUNT] = {"Parameters", "GFLOPs", "MB", "FPS"};
static const int cost_decimals[COST_COUNT] = {0, 2, 2, 1};

// Every evaluation has the same parts and classes, since those come from the data.
static const Evaluation *part_of(const Row *row, int index, int part) {
    const Evaluation *evaluation = &row->replicates[index].evaluation;
    return part == WHOLE ? evaluation : &evaluation->parts[part];
}

static const Scores *scores_of(const Row *row, int index, int part, int class_index) {
    const Evaluation *evaluation = part_of(row, index, part);
    return class_index == WHOLE ? &evaluation->all : &evaluation->classes[class_index];
}

static double score_at(const Scores *scores, int kind) {
    return (double[STUDY_SCORES]){scores->precision, scores->recall, scores->f1, scores->map50, scores->map50_95}[kind];
}

Line study_line(const Study *study, const Row *row, int part, int class_index) {
    Line line = {.row = row,
                 .tag = part_of(row, 0, part)->tag,
                 .value = part_of(row, 0, part)->value,
                 .class_name = class_index == WHOLE ? NULL : study->base->dataset->class_names[class_index],
                 .label_count = scores_of(row, 0, part, class_index)->label_count};
    int count = row->replicate_count;
    for (int kind = 0; kind < STUDY_SCORES; kind++) {
        double squares = 0;
        for (int i = 0; i < count; i++)
            line.means[kind] += score_at(scores_of(row, i, part, class_index), kind) / count;
        for (int i = 0; i < count; i++)
            squares += pow(score_at(scores_of(row, i, part, class_index), kind) - line.means[kind], 2);
        line.deviations[kind] = count > 1 ? sqrt(squares / (count - 1)) : NAN;
    }
    return line;
}

double row_cost(const Row *row, CostKind kind) {
    double sum = 0;
    for (int i = 0; i < row->replicate_count; i++)
        sum += row->replicates[i].costs[kind];
    return row->key ? sum / row->replicate_count : NAN;
}

typedef struct {
    Line *items;
    int count;
} Lines;

// By part, then class, then row, so that the rows to compare stand together. What has no labels is left out.
static Lines list_lines(const Study *study) {
    Lines lines = {0};
    int classes = study->base->dataset->class_count;
    for (int part = WHOLE; part < part_of(study->rows, 0, WHOLE)->part_count; part++)
        for (int class_index = WHOLE; class_index < (classes > 1 ? classes : 0); class_index++)
            for (int row = 0; row < study->row_count; row++) {
                Line line = study_line(study, &study->rows[row], part, class_index);
                if (line.label_count)
                    APPEND(lines.items, lines.count, line);
            }
    return lines;
}

static void add_words(Grid *grid, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        grid_add(grid, "%s", words[i]);
}

static void add_number(Grid *grid, double number, int decimals, const char *absent) {
    if (isnan(number))
        grid_add(grid, "%s", absent);
    else
        grid_add(grid, "%.*f", decimals, number);
}

static void add_scores(Grid *grid, const Line *line) {
    for (int kind = 0; kind < STUDY_SCORES; kind++)
        if (isnan(line->deviations[kind]))
            grid_add(grid, "%.3f", line->means[kind]);
        else
            grid_add(grid, "%.3f ± %.3f", line->means[kind], line->deviations[kind]);
}

static double size_of(const Row *row) {
    return row->key ? (double)row->size : NAN;
}

static char *main_caption(const Study *study) {
    const Workshop *workshop = &study->base->workshop;
    char *seeds = study->seed_count > 1 ? text_format("mean ± standard deviation over %d seeds", study->seed_count)
                                        : text_copy("one seed");
    char *caption = text_format(
        "Scores on the %d %s, by the %s protocol: %s, %d epochs each. MB are of float32 weights. FPS is for one image "
        "at a time, on %s in %s.",
        study->scored.count,
        study->split == SPLIT_TEST ? "test images" : "validation images, which also chose each run's best epoch",
        protocol_names[study->protocol], seeds, study->request.recipe.epochs, workshop->device->name,
        type_name(workshop->precision));
    free(seeds);
    return caption;
}

static Grid main_grid(const Study *study) {
    Grid grid = {.caption = main_caption(study), .text_columns = 1};
    add_words(&grid, (const char *[]){"Model", "Input"}, 2);
    add_words(&grid, score_headings, STUDY_SCORES);
    add_words(&grid, cost_headings, COST_COUNT);
    grid_end_headings(&grid);
    for (const Row *row = study->rows; row != study->rows + study->row_count; row++) {
        Line line = study_line(study, row, WHOLE, WHOLE);
        grid_add(&grid, "%s", row->name);
        add_number(&grid, size_of(row), 0, "-");
        add_scores(&grid, &line);
        for (CostKind kind = 0; kind < COST_COUNT; kind++)
            add_number(&grid, row_cost(row, kind), cost_decimals[kind], "-");
    }
    return grid;
}

// For lines that have the same tag, or none.
static Grid detail_grid(const Line *lines, int count, bool with_classes) {
    const char *tag = lines->tag;
    Grid grid = {.caption = text_format("The same scores by %s.", tag ? tag : "class")};
    if (tag)
        grid_add(&grid, "%s", tag);
    if (with_classes)
        grid_add(&grid, "Class");
    grid_add(&grid, "Model");
    grid.text_columns = grid.count;
    grid_add(&grid, "Labels");
    add_words(&grid, score_headings, STUDY_SCORES);
    grid_end_headings(&grid);
    for (const Line *line = lines; line != lines + count; line++) {
        if (line->class_name && !with_classes)
            continue;
        if (tag)
            grid_add(&grid, "%s", line->value);
        if (with_classes)
            grid_add(&grid, "%s", line->class_name ? line->class_name : "all");
        grid_add(&grid, "%s", line->row->name);
        grid_add(&grid, "%d", line->label_count);
        add_scores(&grid, line);
    }
    return grid;
}

static void print_grid(Grid grid, Notation notation, GString *text) {
    grid_print(&grid, notation, text);
    grid_free(&grid);
}

static void print_tables(const Study *study, const Lines *lines, Notation notation, GString *text) {
    bool with_classes = notation != NOTATION_PLAIN && study->base->dataset->class_count > 1;
    print_grid(main_grid(study), notation, text);
    for (int first = study->row_count, end = first; lines->items && first < lines->count; first = end) {
        while (end < lines->count && lines->items[end].tag == lines->items[first].tag)
            end++;
        if (lines->items[first].tag || with_classes)
            print_grid(detail_grid(lines->items + first, end - first, with_classes), notation, text);
    }
}

static Grid sheet_grid(const Study *study, const Lines *lines) {
    static const char *const headings[] = {"model", "split", "tag", "value", "class", "labels", "seeds", "input"};
    Grid grid = {0};
    add_words(&grid, headings, COUNT_OF(headings));
    for (int kind = 0; kind < STUDY_SCORES; kind++) {
        grid_add(&grid, "%s", study_score_keys[kind]);
        grid_add(&grid, "%s_sd", study_score_keys[kind]);
    }
    add_words(&grid, study_cost_keys, COST_COUNT);
    grid_end_headings(&grid);
    for (const Line *line = lines->items; line != lines->items + lines->count; line++) {
        const char *words[] = {line->row->name, split_name(study->split), line->tag, line->value, line->class_name};
        for (int i = 0; i < COUNT_OF(words); i++)
            grid_add(&grid, "%s", words[i] ? words[i] : "");
        grid_add(&grid, "%d", line->label_count);
        grid_add(&grid, "%d", line->row->replicate_count);
        add_number(&grid, size_of(line->row), 0, "");
        for (int kind = 0; kind < STUDY_SCORES; kind++) {
            add_number(&grid, line->means[kind], 5, "");
            add_number(&grid, line->deviations[kind], 5, "");
        }
        for (CostKind kind = 0; kind < COST_COUNT; kind++)
            add_number(&grid, row_cost(line->row, kind), 2 * cost_decimals[kind], "");
    }
    return grid;
}

static char *print_as(const Study *study, Notation notation) {
    Lines lines = list_lines(study);
    GString *text = g_string_new(NULL);
    if (notation == NOTATION_CSV)
        print_grid(sheet_grid(study, &lines), notation, text);
    else
        print_tables(study, &lines, notation, text);
    char *copy = text_copy(text->str);
    g_string_free(text, TRUE);
    free(lines.items);
    return copy;
}

char *study_print(const Study *study) {
    return print_as(study, NOTATION_PLAIN);
}

bool study_write_tables(const Study *study, Error *error) {
    static const char *const names[] = {
        [NOTATION_MARKDOWN] = MARKDOWN_FILE, [NOTATION_LATEX] = LATEX_FILE, [NOTATION_CSV] = CSV_FILE};
    bool ok = true;
    for (Notation notation = NOTATION_MARKDOWN; ok && notation <= NOTATION_CSV; notation++) {
        char *text = print_as(study, notation);
        ok = run_write_text(study->base, names[notation], text, error);
        free(text);
    }
    return ok;
}
