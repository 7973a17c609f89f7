// What the runs' logs show: losses, scores and gammas over the epochs.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/plot.h"
#include "jobs/figures/board.h"
#include "jobs/slim.h"

#include <math.h>

enum { MOST_STAGES = 32, MOST_RIDGES = 12 };

// A run's logs. Those of slim's stages are joined, and their epochs numbered on.
typedef struct {
    const Subject *subject;
    Logs logs;
    int ends[MOST_STAGES]; // in the logs
    Stage stages[MOST_STAGES];
    int stage_count;
} Course;

static bool read_stage(Course *course, const char *folder, Stage stage, Error *error) {
    char *path = path_join(folder, LOG_FILE);
    Logs logs = {0}, *all = &course->logs;
    bool ok = !file_exists(path) || logs_read(folder, &logs, error);
    for (int i = 0, before = all->count ? all->epochs[all->count - 1].epoch : 0; i < logs.count; i++) {
        logs.epochs[i].epoch += before;
        APPEND(all->epochs, all->count, logs.epochs[i]);
    }
    if (logs.count) {
        course->stages[course->stage_count] = stage;
        course->ends[course->stage_count++] = all->count;
    }
    free(logs.epochs);
    free(path);
    return ok;
}

// The stages of later rounds lie in sparse-2, finetune-2 and so on.
static bool read_course(Course *course, Error *error) {
    const char *run = course->subject->run;
    bool ok = read_stage(course, run, STAGE_DENSE, error);
    for (int round = 1, staged = !course->stage_count; staged && round <= MOST_STAGES / STAGE_COUNT; round++)
        for (Stage stage = 0; ok && stage < STAGE_COUNT; stage++) {
            char *folder = round > 1 ? text_format("%s/%s-%d", run, stage_names[stage], round)
                                     : path_join(run, stage_names[stage]);
            ok = read_stage(course, folder, stage, error);
            free(folder);
        }
    return ok;
}

typedef struct {
    const char *name, *label, *caption;
    Measure first, last; // their sum is drawn
} Topic;

static const Topic topics[] = {
    {"loss", "loss", "Box, objectness and class loss together.", MEASURE_BOX_LOSS, MEASURE_CLASS_LOSS},
    {"box-loss", "box loss", "Box loss.", MEASURE_BOX_LOSS, MEASURE_BOX_LOSS},
    {"object-loss", "objectness loss", "Objectness loss; mosaics hold more objects than plain images.",
     MEASURE_OBJECT_LOSS, MEASURE_OBJECT_LOSS},
    {"class-loss", "class loss", "Class loss.", MEASURE_CLASS_LOSS, MEASURE_CLASS_LOSS},
    {"map50", "mAP50", "Validation mAP50.", MEASURE_MAP50, MEASURE_MAP50},
    {"map50-95", "mAP50-95", "Validation mAP50-95.", MEASURE_MAP50_95, MEASURE_MAP50_95},
    {"precision", "precision", "Validation precision, where F1 peaks.", MEASURE_PRECISION, MEASURE_PRECISION},
    {"recall", "recall", "Validation recall, where F1 peaks.", MEASURE_RECALL, MEASURE_RECALL}};

// Returns whether it is anywhere above zero. `shift` leads from the training losses to those of validation.
static bool add_line(Sketch *sketch, const char *name, Style style, Logs logs, const Topic *topic, int shift) {
    Points points = sketch_add(sketch, name, MARK_LINE, style, logs.count);
    int count = 0;
    bool any = false;
    for (int i = 0; i < logs.count; i++) {
        float sum = 0;
        for (Measure measure = topic->first; measure <= topic->last; measure++)
            sum += logs.epochs[i].measures[measure + shift];
        if (isnan(sum)) // the line passes over an epoch that was not validated
            continue;
        points.x[count] = (float)logs.epochs[i].epoch;
        points.y[count++] = sum;
        any |= sum > 0;
    }
    sketch->series[sketch->plot.series_count - 1].count = count;
    return any;
}

// Runs have a colour each; a run on its own has one for each stage.
static bool add_topic(Board *board, const Course *courses, int count, const Topic *topic, Error *error) {
    Sketch sketch = {.plot = {.x_label = "epoch", .y_label = topic->label}};
    bool loss = topic->last <= MEASURE_CLASS_LOSS, drawn = false, validated = false;
    for (int i = 0; i < count; i++) {
        const Course *course = &courses[i];
        bool staged = count == 1 && course->stage_count > 1, named[STAGE_COUNT] = {0};
        for (int part = 0; part < course->stage_count; part++) {
            Stage stage = staged ? course->stages[part] : STAGE_DENSE;
            int start = part ? course->ends[part - 1] : 0;
            Logs logs = {course->logs.epochs + start, course->ends[part] - start};
            const char *name = named[stage] ? NULL
                               : staged     ? stage_names[stage]
                               : count > 1  ? course->subject->run_name
                                            : NULL;
            Style style = {.ink = plot_ink(staged      ? (int)stage
                                           : count > 1 ? (int)(course->subject - board->subjects)
                                                       : 0)};
            named[stage] = true;
            drawn |= add_line(&sketch, name, style, logs, topic, 0);
            style.dashed = true;
            validated |=
                loss && add_line(&sketch, NULL, style, logs, topic, MEASURE_VALIDATION_BOX_LOSS - MEASURE_BOX_LOSS);
        }
    }
    uint32_t ink = count == 1 && courses->stage_count == 1 ? plot_ink(0) : PLOT_DARK;
    if (validated) {
        sketch_add(&sketch, "training", MARK_LINE, (Style){.ink = ink}, 0);
        sketch_add(&sketch, "validation", MARK_LINE, (Style){.ink = ink, .dashed = true}, 0);
    }
    // A model with one class has no class loss.
    bool ok = (loss && !drawn) || board_add(board, plot_figure(&sketch.plot), topic->name, NULL, topic->caption, error);
    sketch_free(&sketch);
    return ok;
}

// Where all but the largest fiftieth of the gammas end; 0 if there are none. A few near the input are many times the
// rest, and would squeeze them into a corner.
static int bins_in_use(const LoggedEpoch *epoch) {
    double total = 0, sum = 0;
    for (int bin = 0; bin < GAMMA_BINS; bin++)
        total += epoch->gammas[bin];
    int count = 0;
    while (count < GAMMA_BINS && sum < 0.98 * total)
        sum += epoch->gammas[count++];
    return count;
}

// A histogram in steps, standing on its row.
static void add_ridge(Sketch *sketch, const LoggedEpoch *epoch, int bins, int row, float scale, uint32_t ink) {
    Points points = sketch_add(sketch, NULL, MARK_AREA, (Style){.ink = ink}, 2 * bins + 2);
    for (int i = 0; i < 2 * bins + 2; i++) {
        int edge = i / 2, bin = (i - 1) / 2;
        points.x[i] = (float)edge * GAMMA_BIN_WIDTH;
        points.y[i] = (float)row + (i == 0 || bin == bins ? 0 : scale * sqrtf(epoch->gammas[bin]));
    }
}

static bool add_gammas(Board *board, const Course *course, Error *error) {
    int count = LESSER(course->logs.count, MOST_RIDGES), places[MOST_RIDGES], bins = 0;
    float peak = 0;
    for (int i = 0; i < count; i++) {
        places[i] = (int)lrint((double)i * (course->logs.count - 1) / GREATER(count - 1, 1));
        const LoggedEpoch *epoch = &course->logs.epochs[places[i]];
        bins = GREATER(bins, bins_in_use(epoch));
        for (int bin = 0; bin < GAMMA_BINS - 1; bin++)
            peak = fmaxf(peak, epoch->gammas[bin]);
    }
    if (peak == 0)
        return true;
    Sketch sketch = {.plot = {.x_label = "|gamma|", .y_label = "epoch"}};
    for (int i = 0, part = 0; i < count; i++) {
        while (places[i] >= course->ends[part])
            part++;
        Stage stage = course->stages[part];
        const LoggedEpoch *epoch = &course->logs.epochs[places[i]];
        add_ridge(&sketch, epoch, LESSER(bins + 3, GAMMA_BINS - 1), count - 1 - i, 2.5F / sqrtf(peak),
                  plot_ink((int)stage));
        sketch_add_row(&sketch, text_format("%d", course->logs.epochs[places[count - 1 - i]].epoch));
    }
    for (int part = 0; course->stage_count > 1 && part < LESSER(course->stage_count, STAGE_COUNT); part++)
        sketch_add(&sketch, stage_names[part], MARK_AREA, (Style){.ink = plot_ink(part)}, 0);
    bool ok = board_add(board, plot_figure(&sketch.plot), "gammas", course->subject,
                        "Batch norm's gammas over the epochs, without the largest few. Heights are the square roots of "
                        "the numbers of channels. Sparsity gathers at zero those that a cut will take.",
                        error);
    sketch_free(&sketch);
    return ok;
}

bool add_training_figures(Board *board, Error *error) {
    Course courses[MOST_SUBJECTS] = {0};
    int count = 0;
    bool ok = true;
    for (int i = 0; ok && i < board->count; i++) {
        courses[count].subject = &board->subjects[i];
        ok = !board->subjects[i].run || read_course(&courses[count], error);
        count += courses[count].logs.count > 0;
    }
    if (count)
        page_section(&board->page, "Training");
    for (int i = 0; ok && count && i < COUNT_OF(topics); i++)
        ok = add_topic(board, courses, count, &topics[i], error);
    for (int i = 0; i < count; i++) {
        ok = ok && add_gammas(board, &courses[i], error);
        free(courses[i].logs.epochs);
    }
    return ok;
}
