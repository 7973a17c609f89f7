#include "jobs/report.h"

#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>

static void add_summary(const Run *run, const Slimming *slimming, Page *page) {
    const Workshop *workshop = &run->workshop;
    VariantTable table = variants_table(slimming->variants, VARIANT_COUNT);
    page_text(page, "p", "%s: %d training and %d validation images, at %d pixels.", run->dataset->root,
              workshop->training.count, workshop->validation.count, run->recipe.size);
    fputs("<table>\n", page->stream);
    for (int row = 0; row < table.rows; row++) {
        fputs("<tr>", page->stream);
        for (int column = 0; column < table.columns; column++)
            page_text(page, row && column ? "td" : "th", "%s", table.cells[row][column]);
        fputs("</tr>\n", page->stream);
    }
    fputs("</table>\n", page->stream);
    page_text(page, "p",
              "Dense is trained without sparsity; sparse goes on with it; cut has lost its weakest channels; pruned is "
              "cut, then fine-tuned. The change is from dense to pruned, and part of any gain comes from the further "
              "epochs. Scores follow the COCO protocol on the validation images, which also chose each stage's best "
              "epoch. Latency is for one square image, with NMS, on %s in %s.",
              workshop->device->name, type_name(workshop->precision));
}

static Board board_of(const Run *run) {
    const Workshop *workshop = &run->workshop;
    return (Board){.folder = run->folder,
                   .samples = &workshop->validation,
                   .device = workshop->device,
                   .precision = workshop->precision,
                   .threads = workshop->threads};
}

static bool add_settings(const Run *run, Page *page, Error *error) {
    char *anchors = path_join(run->folder, ANCHORS_FILE), *recipe = recipe_print(&run->recipe);
    page_section(page, "Anchors and recipe");
    bool ok = !file_exists(anchors) || page_figure(page, anchors, "The labels' sizes and the anchors.", false, error);
    page_text(page, "pre", "%s", recipe);
    free(recipe);
    free(anchors);
    return ok;
}

bool report_write(const Run *run, const Slimming *slimming, Error *error) {
    const Variant *dense = &slimming->variants[VARIANT_DENSE], *pruned = &slimming->variants[VARIANT_PRUNED];
    Board board = board_of(run);
    board.subjects[board.count++] = (Subject){.name = dense->name, .model = dense->model};
    board.subjects[board.count++] = (Subject){.name = pruned->name, .model = pruned->model, .run = run->folder};
    if (!board_open(&board, "Before and after pruning", error))
        return false;
    add_summary(run, slimming, &board.page);
    return board_close(&board, board_fill(&board, false, error) && add_settings(run, &board.page, error), error);
}

bool report_write_training(const Run *run, const Trained *trained, Error *error) {
    Board board = board_of(run);
    board.subjects[board.count++] = (Subject){.name = "best epoch", .model = trained->best, .run = run->folder};
    if (!board_open(&board, "Training report", error))
        return false;
    page_text(&board.page, "p",
              ISOLATED ": %d training and %d validation images. Epoch %d of %d was the best. Scores follow the COCO "
                       "protocol on the validation images, which also chose that epoch.",
              run->dataset->root, run->workshop.training.count, run->workshop.validation.count, trained->best_epoch + 1,
              trained->history.count);
    return board_close(&board, board_fill(&board, true, error) && add_settings(run, &board.page, error), error);
}
