// Largest first, each tensor goes into the lowest gap that is free for its whole life.
#include "base/memory.h"
#include "nn/passes/passes.h"

#include <limits.h>
#include <string.h>

enum { ALIGNMENT = 256 };

typedef struct {
    int tensor, first, last; // the nodes that touch it
    size_t size, address;
} Life;

static void touch(const Graph *graph, Life *lives, int tensor, int node) {
    int channel;
    Life *life = &lives[tensor_root(graph, tensor, &channel)];
    life->first = LESSER(life->first, node);
    life->last = GREATER(life->last, node);
}

static Life *find_lives(const Graph *graph, bool repeat_backward, int lag) {
    Life *lives = NEW(Life, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *tensor = &graph->tensors[i];
        size_t size = ROUND_UP(shape_count(tensor->shape) * type_size(tensor->type), ALIGNMENT);
        lives[i] = (Life){i, tensor->kept ? 0 : INT_MAX, tensor->kept ? INT_MAX : NONE, size, 0};
    }
    int forward_count = 0;
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = &graph->nodes[index];
        forward_count = node->backward ? forward_count : index + 1;
        for (int i = 0; i < node->input_count; i++)
            touch(graph, lives, node->inputs[i], index + (node->kind == OP_CONV_WEIGHT_GRADIENT ? lag : 0));
        for (int i = 0; i < node->output_count; i++)
            touch(graph, lives, node->outputs[i], index);
    }
    for (int i = 0; repeat_backward && i < graph->tensor_count; i++)
        if (lives[i].first < forward_count && lives[i].last >= forward_count)
            lives[i].last = INT_MAX;
    return lives;
}

static int compare_sizes(const void *left, const void *right) {
    const Life *a = left, *b = right;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : a->tensor - b->tensor;
}

size_t plan_memory(Graph *graph, bool reuse, bool repeat_backward, int lag) {
    Life *lives = find_lives(graph, repeat_backward, lag), *placed = NEW(Life, graph->tensor_count); // by address
    qsort(lives, graph->tensor_count, sizeof *lives, compare_sizes);
    size_t arena = 0;
    int count = 0;
    for (Life *life = lives; life != lives + graph->tensor_count; life++) {
        if (life->last == NONE)
            continue;
        for (int i = 0; i < count && placed[i].address < life->address + life->size; i++)
            if (!reuse || (placed[i].first <= life->last && life->first <= placed[i].last))
                life->address = GREATER(life->address, placed[i].address + placed[i].size);
        int place = count++;
        for (; place > 0 && placed[place - 1].address > life->address; place--)
            placed[place] = placed[place - 1];
        placed[place] = *life;
        graph->tensors[life->tensor].address = life->address;
        arena = GREATER(arena, life->address + life->size);
    }
    free(lives);
    free(placed);
    return arena;
}
