// The rows' training curves, on shared plots.
#include "base/log.h"
#include "jobs/ablate/ablate.h"
#include "jobs/figures/board.h"

bool study_draw_curves(const Study *study, Error *error) {
    Board board = {.folder = study->request.folder};
    for (const Row *row = study->rows; row != study->rows + study->row_count; row++)
        if (row->key && board.count == MOST_SUBJECTS)
            log_note("the curves leave out %s: a plot holds %d rows", row->name, MOST_SUBJECTS);
        else if (row->key)
            board.subjects[board.count++] =
                (Subject){.name = row->name, .run = row->replicates[0].folder, .run_name = row->name};
    if (!board_clear(&board, error))
        return false;
    if (!board.count)
        return true;
    if (!board_open(&board, "Ablation study", error))
        return false;
    page_text(&board.page, "p", "Each row's run with seed %d. The scores of all seeds are in " MARKDOWN_FILE ".",
              study->request.recipe.seed);
    return board_close(&board, add_training_figures(&board, error), error);
}
