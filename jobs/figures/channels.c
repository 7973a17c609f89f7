// Each convolution's filters, before and after pruning.
#include "base/memory.h"
#include "base/text.h"
#include "data/plot.h"
#include "jobs/figures/board.h"

#include <string.h>

// 0 for anything but a convolution that pruning may narrow.
static int filters_of(const Graph *graph, int index) {
    const Node *node = &graph->nodes[index];
    return node->kind == OP_CONV && !node->attributes.precise
               ? graph->parameters[node->parameters[CONV_WEIGHT]].shape.batch
               : 0;
}

// The same layers, with none wider and some narrower.
static bool is_narrowed(const Graph *before, const Graph *after) {
    bool narrower = false;
    for (int i = 0; before->node_count == after->node_count && i < before->node_count; i++) {
        if (strcmp(before->nodes[i].name, after->nodes[i].name) != 0 || filters_of(after, i) > filters_of(before, i))
            return false;
        narrower |= filters_of(after, i) < filters_of(before, i);
    }
    return narrower;
}

static bool add_channels(Board *board, const Subject *before, const Subject *after, Error *error) {
    const Graph *graphs[] = {&before->model->graph, &after->model->graph};
    Sketch sketch = {.plot = {.x_label = "channels"}};
    int count = 0, totals[2] = {0};
    for (int i = 0; i < graphs[0]->node_count; i++)
        count += filters_of(graphs[0], i) > 0;
    Points bars[] = {sketch_add(&sketch, before->name, MARK_ROW_BARS, (Style){.ink = PLOT_FAINT}, count),
                     sketch_add(&sketch, after->name, MARK_ROW_BARS, (Style){.ink = plot_ink(0)}, count)};
    for (int i = graphs[0]->node_count - 1, row = 0; i >= 0; i--) {
        if (!filters_of(graphs[0], i))
            continue;
        for (int side = 0; side < 2; side++) {
            bars[side].x[row] = (float)filters_of(graphs[side], i);
            bars[side].y[row] = (float)row;
            totals[side] += filters_of(graphs[side], i);
        }
        sketch_add_row(&sketch, text_copy(graphs[0]->nodes[i].name));
        sketch_add_note(&sketch, text_format("%d of %d", filters_of(graphs[1], i), filters_of(graphs[0], i)));
        row++;
    }
    char *caption =
        text_format("Channels in each convolution, from the input down: %d of %d in all.", totals[1], totals[0]);
    bool ok = board_add(board, plot_figure(&sketch.plot), "channels", after, caption, error);
    free(caption);
    sketch_free(&sketch);
    return ok;
}

// Each model is set against the nearest one before it in the list, or else after it, that it could be a cut of.
bool add_channel_figures(Board *board, Error *error) {
    bool begun = false;
    for (int i = 0; i < board->count; i++)
        for (int back = 1; back < board->count; back++) {
            const Subject *after = &board->subjects[i],
                          *before = &board->subjects[(i + board->count - back) % board->count];
            if (!is_narrowed(&before->model->graph, &after->model->graph))
                continue;
            if (!begun)
                page_section(&board->page, "Channels");
            begun = true;
            if (!add_channels(board, before, after, error))
                return false;
            break;
        }
    return true;
}
