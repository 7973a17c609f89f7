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

// Those of the same convolution in another graph; 0 if it has gone with its bottleneck.
static int filters_in(const Graph *other, const Node *node) {
    for (int i = 0; i < other->node_count; i++)
        if (other->nodes[i].kind == node->kind && strcmp(other->nodes[i].name, node->name) == 0)
            return filters_of(other, i);
    return 0;
}

// No layer is new or wider, and some are narrower. Only a bottleneck may be missing.
static bool is_narrowed(const Graph *before, const Graph *after) {
    for (int i = 0; i < after->node_count; i++)
        if (filters_of(after, i) > filters_in(before, &after->nodes[i]))
            return false;
    bool narrower = false, in_branch = false;
    for (int i = 0; i < before->node_count; i++) {
        const Node *node = &before->nodes[i];
        int kept = filters_in(after, node);
        in_branch = node->starts_branch || (in_branch && node->kind != OP_ADD);
        if (filters_of(before, i) && !kept && !in_branch)
            return false;
        narrower |= kept < filters_of(before, i);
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
        const int filters[] = {filters_of(graphs[0], i), filters_in(graphs[1], &graphs[0]->nodes[i])};
        for (int side = 0; side < 2; side++) {
            bars[side].x[row] = (float)filters[side];
            bars[side].y[row] = (float)row;
            totals[side] += filters[side];
        }
        sketch_add_row(&sketch, text_copy(graphs[0]->nodes[i].name));
        sketch_add_note(&sketch, text_format("%d of %d", filters[1], filters[0]));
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
