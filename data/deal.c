// Each thing that should be shared out in proportion is a quota: all images, those with one value of a tag, and so on.
// A deal costs the weighted squares by which it misses its quotas. It is made greedily, then bettered by exchanges.
#include "data/deal.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/copies.h"
#include "data/table.h"

#include <stdio.h>

enum { DEAL_STREAM = 0x5917, LEAST_SWEEPS = 20, MOST_SWEEPS = 400, TRIALS = 2000000 };

typedef struct {
    double total, dealt[SPLIT_NONE];
    double priority, weight; // quotas without a priority give way to the others
    int last_group, last_claim;
} Quota;

typedef struct {
    int quota, count;
} Claim;

typedef struct {
    int *samples, size;
    Claim *claims;
    int claim_count;
    Split split;
} Group;

typedef struct {
    double shares[SPLIT_NONE];
    Group *groups;
    Quota *quotas;
    int group_count, quota_count;
    int held[SPLIT_NONE + 1]; // groups in each split
    Table names;              // of the quotas
} Dealer;

// A group's claims are made one after another.
static void claim(Dealer *dealer, int group, char kind, long long first, int second, double priority) {
    char name[48];
    snprintf(name, sizeof name, "%c%lld %d", kind, first, second);
    int index = table_add(&dealer->names, name, dealer->quota_count);
    if (index == dealer->quota_count)
        APPEND(dealer->quotas, dealer->quota_count, (Quota){.priority = priority, .last_group = -1});
    Quota *quota = &dealer->quotas[index];
    Group *own = &dealer->groups[group];
    if (quota->last_group != group) {
        quota->last_group = group;
        quota->last_claim = own->claim_count;
        APPEND(own->claims, own->claim_count, (Claim){index, 0});
    }
    own->claims[quota->last_claim].count++;
    quota->total++;
}

static void claim_sample(Dealer *dealer, int group, const Dataset *dataset, int index, const Tags *even, int *seen) {
    const Sample *sample = &dataset->samples[index];
    uint64_t combination = 0;
    claim(dealer, group, 'a', 0, 0, 1);
    for (int i = 0; even && i < even->count; i++) {
        const int *values = even->items[i].of_sample;
        int value = values ? values[index] : 0;
        for (int j = 0; !values && j < sample->label_count; j++)
            value |= sample->labels[j].occluded;
        claim(dealer, group, 't', i, value, 0.5);
        combination = combination * 1000003 + (uint64_t)(value + 1);
    }
    if (even && even->count > 1)
        claim(dealer, group, 'x', (long long)(combination >> 1), (int)(combination & 1), 0);
    for (int i = 0; i < sample->label_count; i++) {
        int class_index = sample->labels[i].class_index;
        if (seen[class_index] != index + 1)
            claim(dealer, group, 'c', class_index, 0, 0);
        seen[class_index] = index + 1;
    }
}

static void gather_groups(Dealer *dealer, const Subset *pool, const int *firsts, const Tags *even) {
    int *numbers = NEW(int, pool->count), *seen = NEW(int, pool->dataset->class_count);
    dealer->groups = NEW(Group, pool->count);
    for (int i = 0; i < pool->count; i++) {
        numbers[i] = firsts[i] == i ? dealer->group_count++ : numbers[firsts[i]];
        Group *group = &dealer->groups[numbers[i]];
        APPEND(group->samples, group->size, pool->indices[i]);
        group->split = SPLIT_NONE;
    }
    for (int i = 0; i < dealer->group_count; i++)
        for (int j = 0; j < dealer->groups[i].size; j++)
            claim_sample(dealer, i, pool->dataset, dealer->groups[i].samples[j], even, seen);
    // Being out by one group costs a quota its priority; a rare class counts for as much as its rarity gives it.
    double size = (double)pool->count / GREATER(dealer->group_count, 1);
    for (int i = 0; i < dealer->quota_count; i++)
        dealer->quotas[i].weight = dealer->quotas[i].priority / (size * size) + 0.25 / dealer->quotas[i].total;
    dealer->held[SPLIT_NONE] = dealer->group_count;
    free(numbers);
    free(seen);
}

// Returns the change in cost. Once all is dealt, the sum of dealt^2 / share differs from that of the squared misses
// by a constant; until then, it keeps the splits growing in proportion.
static double change(Dealer *dealer, const Group *group, Split split, int sign) {
    double cost = 0;
    dealer->held[split] += sign;
    for (int i = 0; split != SPLIT_NONE && i < group->claim_count; i++) {
        Quota *quota = &dealer->quotas[group->claims[i].quota];
        double step = sign * group->claims[i].count;
        cost += quota->weight * step * (2 * quota->dealt[split] + step) / dealer->shares[split];
        quota->dealt[split] += step;
    }
    return cost;
}

static double move(Dealer *dealer, Group *group, Split split) {
    double cost = change(dealer, group, group->split, -1);
    group->split = split;
    return cost + change(dealer, group, split, 1);
}

// The last group of a split stays there.
static void move_to_best(Dealer *dealer, Group *group) {
    Split start = group->split, best = start;
    double least = start == SPLIT_NONE ? 1e300 : -1e-9;
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE && (start == SPLIT_NONE || dealer->held[start] > 1); split++) {
        if (dealer->shares[split] <= 0 || split == start)
            continue;
        double cost = move(dealer, group, split);
        move(dealer, group, start);
        best = cost < least ? split : best;
        least = LESSER(cost, least);
    }
    move(dealer, group, best);
}

static void try_exchange(Dealer *dealer, Group *first, Group *second) {
    Split one = first->split, other = second->split;
    if (one == other)
        return;
    double cost = move(dealer, first, other);
    if (cost + move(dealer, second, one) > -1e-9) {
        move(dealer, first, one);
        move(dealer, second, other);
    }
}

static void settle(Dealer *dealer, uint64_t seed) {
    Random random = random_stream(seed, DEAL_STREAM);
    int count = dealer->group_count, *order = NEW(int, count), next = 0;
    for (int i = 0; i < count; i++)
        order[i] = i;
    random_shuffle(&random, order, count);
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++)
        if (dealer->shares[split] > 0)
            move(dealer, &dealer->groups[order[next++]], split);
    for (; next < count; next++)
        move_to_best(dealer, &dealer->groups[order[next]]);
    for (int sweep = GREATER(LEAST_SWEEPS, LESSER(MOST_SWEEPS, TRIALS / count)); sweep; sweep--)
        for (int i = 0; i < count; i++) {
            try_exchange(dealer, &dealer->groups[order[i]], &dealer->groups[random_below(&random, count)]);
            move_to_best(dealer, &dealer->groups[order[i]]);
        }
    free(order);
}

static bool deal_groups(Dataset *dataset, const Subset *pool, const Deal *deal, Dealt *dealt, Error *error) {
    Dealer dealer = {0};
    double sum = deal->shares[SPLIT_TRAIN] + deal->shares[SPLIT_VALIDATION] + deal->shares[SPLIT_TEST];
    int wanted = 0;
    for (Split split = SPLIT_TRAIN; split < SPLIT_NONE; split++) {
        dealer.shares[split] = deal->shares[split] / sum;
        wanted += deal->shares[split] > 0;
    }
    int *firsts = groups_find(pool, &deal->grouping, wanted);
    gather_groups(&dealer, pool, firsts, deal->even);
    int count = dealt->groups = dealer.group_count;
    bool ok = dealer.quotas && count && count >= wanted;
    if (ok)
        settle(&dealer, deal->seed);
    else
        error_set(error, "%s: has %d %s%s to share between %d splits; at least %d images that %s are needed",
                  dataset->root, count, count == pool->count ? "image" : "group", count == 1 ? "" : "s", wanted, wanted,
                  deal->grouping.tag ? "differ in that tag" : "differ");
    for (Group *group = dealer.groups; group < dealer.groups + count; group++) {
        for (int i = 0; ok && i < group->size; i++)
            dataset->samples[group->samples[i]].split = group->split;
        if (ok)
            dealt->images[group->split] += group->size;
        free(group->samples);
        free(group->claims);
    }
    free(dealer.groups);
    free(dealer.quotas);
    table_free(&dealer.names);
    free(firsts);
    return ok;
}

static Subset originals_in(const Subset *pool) {
    Subset subset = {pool->dataset, NEW(int, pool->count), 0};
    int *originals = copies_find_originals(pool->dataset);
    for (int i = 0; i < pool->count; i++)
        if (originals[pool->indices[i]] == pool->indices[i])
            subset.indices[subset.count++] = pool->indices[i];
    free(originals);
    return subset;
}

bool deal_out(Dataset *dataset, const Subset *pool, const Deal *deal, Dealt *dealt, Error *error) {
    Subset originals = originals_in(pool);
    *dealt = (Dealt){.originals = originals.count};
    bool ok = deal_groups(dataset, &originals, deal, dealt, error);
    free(originals.indices);
    if (!ok || dealt->originals == pool->count)
        return ok;
    copies_follow_originals(dataset, pool);
    int left_out = 0;
    for (int i = 0; i < pool->count; i++)
        left_out += subset_sample(pool, i)->split == SPLIT_NONE;
    log_note("%s: %d of its images are named as augmented copies. Validation and test get originals only, and the %d "
             "copies of those are left out.",
             dataset->root, pool->count - dealt->originals, left_out);
    return true;
}
