// The models and their classes, as text.
#include "base/escape.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "jobs/figures/board.h"
#include "nn/formats/model_file.h"

#include <glib.h>

static void add_heading(Page *page, const char *const *cells, int count) {
    for (int i = 0; i < count; i++)
        page_text(page, "th", "%s", cells[i]);
}

static const char *const score_names[] = {"precision", "recall", "F1", "mAP50", "mAP50-95"};

static void add_scores(Page *page, const Scores *scores) {
    const double values[] = {scores->precision, scores->recall, scores->f1, scores->map50, scores->map50_95};
    _Static_assert(COUNT_OF(values) == COUNT_OF(score_names), "each score has a heading");
    for (int i = 0; i < COUNT_OF(values); i++)
        page_text(page, "td", "%.3f", values[i]);
}

void add_model_table(Board *board) {
    static const char *const costs[] = {"model", "size", "parameters", "GFLOPs", "MB in f32"};
    Page *page = &board->page;
    fputs("<table>\n<tr>", page->stream);
    add_heading(page, costs, COUNT_OF(costs));
    add_heading(page, score_names, board->samples ? COUNT_OF(score_names) : 0);
    for (const Subject *subject = board->subjects; subject < board->subjects + board->count; subject++) {
        Summary summary = model_summary(subject->model, subject->model->size);
        fputs("<tr>", page->stream);
        page_text(page, "th", ISOLATED, subject->name);
        page_text(page, "td", "%d", subject->model->size);
        page_text(page, "td", "%zu", summary.parameters);
        page_text(page, "td", "%.2f", summary.gflops);
        page_text(page, "td", "%.2f", 1e-6 * (double)model_file_size(subject->model));
        if (board->samples)
            add_scores(page, &subject->review.evaluation.all);
    }
    fputs("</table>\n", page->stream);
    for (const Subject *subject = board->subjects; subject < board->subjects + board->count; subject++)
        if (board->samples && subject->model->spreads)
            page_text(page, "p",
                      ISOLATED
                      " is scored with %d of its convolutions in int8. Under Detections and Grad-CAM, it runs its "
                      "float weights.",
                      subject->name, model_int8_count(subject->model));
}

static void add_class(Board *board, const Subject *subject, int class_index, GString *sheet) {
    const Scores *scores = &subject->review.evaluation.classes[class_index];
    const char *name = subject->model->class_names[class_index];
    fputs("<tr>", board->page.stream);
    page_text(&board->page, "th", ISOLATED, name);
    page_text(&board->page, "td", "%d", scores->label_count);
    add_scores(&board->page, scores);
    char *model_cell = escape_csv(subject->name), *class_cell = escape_csv(name);
    g_string_append_printf(sheet, "%s,%s", model_cell, class_cell);
    free(model_cell);
    free(class_cell);
    g_string_append_printf(sheet, ",%d,%.5f,%.5f,%.5f,%.5f,%.5f\n", scores->label_count, scores->precision,
                           scores->recall, scores->f1, scores->map50, scores->map50_95);
}

bool add_class_table(Board *board, Error *error) {
    // Without the byte-order mark, Excel would not read the names as UTF-8.
    GString *sheet = g_string_new("\uFEFFmodel,class,labels,precision,recall,f1,map50,map50_95\n");
    Page *page = &board->page;
    page_section(page, "Classes");
    for (const Subject *subject = board->subjects; subject < board->subjects + board->count; subject++) {
        fputs("<table class=\"small\">\n", page->stream);
        page_text(page, "caption", ISOLATED ", at confidence %.2f, where the mean F1 peaks", subject->name,
                  subject->review.evaluation.confidence);
        fputs("<thead><tr>", page->stream);
        add_heading(page, (const char *[]){"class", "labels"}, 2);
        add_heading(page, score_names, COUNT_OF(score_names));
        fputs("</thead>\n", page->stream);
        for (int i = 0; i < subject->model->graph.heads.class_count; i++)
            if (subject->review.evaluation.classes[i].label_count)
                add_class(board, subject, i, sheet);
        fputs("</table>\n", page->stream);
    }
    char *path = path_join(board->folder, FIGURE_FOLDER "/scores.csv");
    bool ok = file_write(path, sheet->str, sheet->len, error);
    g_string_free(sheet, true);
    free(path);
    return ok;
}
