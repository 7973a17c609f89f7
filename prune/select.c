// Chooses the channels that go: again and again, the few that do least harm for the cost that they save.
#include "prune/prune.h"

#include "base/memory.h"
#include "prune/families.h"

#include <math.h>

// A ratio is met when the cut is this close to it, as a share of all channels.
static const double RATIO_SLACK = 0.002;

// Taken from the widths of a branch that has gone, so that no change to its chain brings them above zero.
enum { GONE = 1 << 20 };

typedef struct {
    const Graph *graph;
    const Goal *goal;
    Families families;
    int *taken;  // for each family
    int *widths; // for each tensor, the channels that it has left
    double saved;
} Selection;

static double family_cost(const Selection *selection, const Family *family) {
    double cost = 0;
    for (int i = 0; i < family->node_count; i++)
        cost += goal_node_cost(selection->goal, selection->graph, family->nodes[i], selection->widths);
    return cost;
}

// Takes the family's next bundles, or gives some back, and returns the cost saved.
static double take(Selection *selection, int index, int count) {
    const Family *family = &selection->families.all[index];
    double before = family_cost(selection, family);
    FOR_MEMBERS (member, &selection->families, family->bundles)
        selection->widths[selection->families.tensors[member]] -= count;
    if (family->branch && selection->taken[index] + GREATER(count, 0) == family->count)
        for (int node = family->branch->first; node < family->branch->add; node++)
            selection->widths[selection->graph->nodes[node].outputs[0]] -= count > 0 ? GONE : -GONE;
    selection->taken[index] += count;
    return before - family_cost(selection, family);
}

typedef struct {
    int family, count;
    double saving, price; // harm for each unit of cost
} Step;

static Step try_step(Selection *selection, int index, int count) {
    const Family *family = &selection->families.all[index];
    int taken = selection->taken[index], left = family->count - taken - count;
    double harm = 0, saving = take(selection, index, count);
    take(selection, index, -count);
    for (int i = taken; i < taken + count; i++)
        harm += family->bundles[i].harm;
    // A branch does nothing if either of its ends does nothing.
    if (left == 0)
        harm = 2 * sqrt(harm * family->branch_harm);
    return (Step){index, count, saving, saving > 0 ? harm / saving : INFINITY};
}

static void consider(Step step, double most_saving, Step *best) {
    if (step.saving > 0 && step.saving <= most_saving && (!best->count || step.price < best->price))
        *best = step;
}

// A family's steps are to its next multiple that saves anything and, for a branch, to nothing.
static Step cheapest_step(Selection *selection, int multiple, double most_saving) {
    Step best = {0};
    for (int index = 0; index < selection->families.count; index++) {
        const Family *family = &selection->families.all[index];
        int left = family->count - selection->taken[index];
        if (family->branch && left)
            consider(try_step(selection, index, left), most_saving, &best);
        Step step = {0};
        for (int count = (left + multiple - 1) % multiple + 1; count < left && !(step.saving > 0); count += multiple)
            step = try_step(selection, index, count);
        consider(step, most_saving, &best);
    }
    return best;
}

// A step is left out if it would overshoot by more than `slack` or, unless that is infinite, than is still missing.
static void save(Selection *selection, double wanted, int multiple, double slack) {
    while (selection->saved < wanted) {
        double missing = wanted - selection->saved;
        Step step = cheapest_step(selection, multiple, missing + (isinf(slack) ? slack : fmin(slack, missing)));
        if (!step.count)
            return;
        selection->saved += take(selection, step.family, step.count);
    }
}

static void flag_bundle(const Families *families, const Bundle *bundle, bool *selected) {
    const Channels *channels = &families->channels;
    bool flagged = false;
    FOR_MEMBERS (member, families, bundle) {
        flagged |= channels->gammas[member] != NONE;
        if (channels->gammas[member] != NONE)
            selected[channels->gammas[member]] = true;
    }
    if (!flagged)
        selected[channels->filters[bundle->first]] = true;
}

static bool *flag_taken(const Selection *selection) {
    const Graph *graph = selection->graph;
    bool *selected = NEW(bool, graph->value_count);
    for (int index = 0; index < selection->families.count; index++) {
        const Family *family = &selection->families.all[index];
        for (int i = 0; i < selection->taken[index]; i++)
            flag_bundle(&selection->families, &family->bundles[i], selected);
        if (selection->taken[index] < family->count)
            continue;
        const Node *norm = &graph->nodes[family->branch->last_norm];
        for (int i = 0; i < tensor_width(graph, norm->outputs[0]); i++)
            selected[node_offset(graph, norm, ROLE_GAMMA) + i] = true;
    }
    return selected;
}

bool *prune_select(const Model *model, const float *scores, const Goal *goal, double progress, int multiple,
                   Error *error) {
    const Graph *graph = &model->graph;
    Selection selection = {graph, goal, families_find(model, scores), NULL, NEW(int, graph->tensor_count), 0};
    selection.taken = NEW(int, selection.families.count);
    for (int i = 0; i < graph->tensor_count; i++)
        selection.widths[i] = tensor_width(graph, i);
    bool exact = goal->kind == GOAL_RATIO;
    double whole = goal_cost(goal, graph), reference = goal->reference > 0 ? goal->reference : whole;
    double wanted = progress * (whole - goal_share(goal) * reference);
    double slack = exact ? fmax(RATIO_SLACK * reference, 0.5) : INFINITY;
    save(&selection, wanted, multiple, slack);
    if (progress == 1 && wanted - selection.saved > (exact ? slack : 0))
        save(&selection, wanted, 1, slack);
    bool reached =
        selection.saved + (exact ? 0.5 : 0) >= wanted || (exact && cheapest_step(&selection, 1, INFINITY).count);
    bool *selected = reached ? flag_taken(&selection) : NULL;
    if (!reached)
        goal_refuse(goal, (whole - selection.saved) / reference, error);
    families_free(&selection.families);
    free(selection.taken);
    free(selection.widths);
    return selected;
}

static float largest_of_norm(const Model *model, int index, const bool *selected) {
    const Node *node = &model->graph.nodes[index];
    int gamma = node_offset(&model->graph, node, ROLE_GAMMA);
    float largest = 0;
    for (int i = 0; gamma != NONE && i < tensor_width(&model->graph, node->outputs[0]); i++)
        if (selected[gamma + i])
            largest = fmaxf(largest, fabsf(model->values[gamma + i]));
    return largest;
}

float prune_largest_gamma(const Model *model, const bool *selected) {
    int count;
    Branch *branches = branches_find(&model->graph, &count);
    float *each = NEW(float, model->graph.node_count), largest = 0;
    for (int i = 0; i < model->graph.node_count; i++)
        each[i] = largest_of_norm(model, i, selected);
    for (const Branch *branch = branches; branch != branches + count; branch++)
        if (branch_goes(&model->graph, branch, selected))
            each[branch->hidden_norm] = each[branch->last_norm] =
                fminf(each[branch->hidden_norm], each[branch->last_norm]);
    for (int i = 0; i < model->graph.node_count; i++)
        largest = fmaxf(largest, each[i]);
    free(each);
    free(branches);
    return largest;
}
