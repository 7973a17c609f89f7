#include "prune/branches.h"

#include "base/memory.h"
#include "prune/channels.h"

Branch *branches_find(const Graph *graph, int *count) {
    Branch *branches = NULL;
    *count = 0;
    for (int first = 0; first < graph->node_count; first++) {
        if (!graph->nodes[first].starts_branch)
            continue;
        Branch branch = {first, first, NONE, NONE};
        for (; graph->nodes[branch.add].kind != OP_ADD; branch.add++)
            if (graph->nodes[branch.add].kind == OP_BATCHNORM)
                *(branch.hidden_norm == NONE ? &branch.hidden_norm : &branch.last_norm) = branch.add;
        APPEND(branches, *count, branch);
    }
    return branches;
}

bool branch_goes(const Graph *graph, const Branch *branch, const bool *selected) {
    const Node *norm = &graph->nodes[branch->hidden_norm];
    const bool *own = selected + node_offset(graph, norm, ROLE_GAMMA);
    for (int i = 0; i < tensor_width(graph, norm->outputs[0]); i++)
        if (!own[i])
            return false;
    return true;
}
