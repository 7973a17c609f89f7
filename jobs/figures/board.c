#include "jobs/figures/board.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

_Static_assert(MOST_SUBJECTS == 8, "REPORT_FILES lists each subject's files");

enum { HALF_PAGE = 700 }; // a figure with a side of more points stands alone, at its own size

bool board_clear(const Board *board, Error *error) {
    static const char *const names[] = {REPORT_FILES};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(names); i++) {
        char *path = path_join(board->folder, names[i]);
        ok = file_remove(path, error);
        free(path);
    }
    return ok;
}

bool board_open(Board *board, const char *title, Error *error) {
    char *folder = path_join(board->folder, FIGURE_FOLDER);
    bool ok = folder_create(folder, error) && page_open(&board->page, title, error);
    free(folder);
    return ok;
}

bool board_add(Board *board, Figure figure, const char *name, const Subject *subject, const char *caption,
               Error *error) {
    bool numbered = subject && board->count > 1;
    char *stem = numbered ? text_format("%s-%d", name, (int)(subject - board->subjects) + 1) : text_copy(name);
    char *png = text_format("%s/" FIGURE_FOLDER "/%s.png", board->folder, stem);
    char *svg = text_format("%s/" FIGURE_FOLDER "/%s.svg", board->folder, stem);
    char *text = numbered ? text_format(ISOLATED ": %s (%s)", subject->name, caption, stem)
                          : text_format("%s (%s)", caption, stem);
    log_progress(0, "drawing %s", stem);
    bool ok = figure_write(figure, png, error) && figure_write(figure, svg, error) &&
              page_figure(&board->page, svg, text, GREATER(figure.width, figure.height) > HALF_PAGE, error);
    log_progress_end();
    free(text);
    free(svg);
    free(png);
    free(stem);
    return ok;
}

static bool review_subjects(Board *board, Error *error) {
    for (Subject *subject = board->subjects; subject < board->subjects + board->count; subject++) {
        EvaluatorOptions options = evaluator_defaults(subject->model->size, board->precision);
        options.threads = board->threads;
        if (!review_model(board->device, subject->model, board->samples, &options, &subject->review, error)) {
            error_prefix(error, "%s", subject->name);
            return false;
        }
    }
    return true;
}

bool board_fill(Board *board, bool summary, Error *error) {
    if (board->samples && !review_subjects(board, error))
        return false;
    if (summary)
        add_model_table(board);
    return add_training_figures(board, error) && add_channel_figures(board, error) &&
           (!board->samples || (add_score_figures(board, error) && add_class_table(board, error) &&
                                add_photo_figures(board, error) && add_mistake_figures(board, error)));
}

bool board_close(Board *board, bool ok, Error *error) {
    for (int i = 0; i < board->count; i++)
        review_free(&board->subjects[i].review);
    char *path = path_join(board->folder, REPORT_FILE);
    ok = page_close(&board->page, ok ? path : NULL, error) && ok;
    free(path);
    return ok;
}
