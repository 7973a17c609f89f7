// OP_DETECT. Candidates are only keys in a heap; one is decoded when its turn comes, and the search ends as soon as
// there are enough detections, so most are never sorted or decoded.
#include "nn/math/detect.h"
#include "nn/backend/cpu/cpu.h"

#include <omp.h>
#include <string.h>

// The score's bits, then the complement of the index in (level, row, column, anchor, class) order: greater is better.
typedef uint64_t Key;

typedef struct {
    Key *keys; // room for twice `most`
    size_t count, most;
    Key worst; // nothing under it can be among the best
} Candidates;

static Key key_of(float score, size_t index) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return (Key)bits << 32 | (uint32_t)~index;
}

static void sift_down(Key *keys, size_t count, size_t place) {
    Key key = keys[place];
    for (size_t child = 2 * place + 1; child < count; place = child, child = 2 * place + 1) {
        child += child + 1 < count && keys[child + 1] > keys[child];
        if (keys[child] <= key)
            break;
        keys[place] = keys[child];
    }
    keys[place] = key;
}

static void make_heap(Candidates *candidates) {
    for (size_t place = candidates->count / 2; place-- > 0;)
        sift_down(candidates->keys, candidates->count, place);
}

// Leaves the key just past the heap's new end.
static Key take_best(Candidates *candidates) {
    Key *keys = candidates->keys, best = keys[0];
    keys[0] = keys[--candidates->count];
    sift_down(keys, candidates->count, 0);
    keys[candidates->count] = best;
    return best;
}

static void add_candidate(Candidates *candidates, Key key) {
    if (key <= candidates->worst)
        return;
    candidates->keys[candidates->count++] = key;
    if (candidates->count < 2 * candidates->most)
        return;
    make_heap(candidates);
    while (candidates->count > candidates->most)
        candidates->worst = take_best(candidates);
    memcpy(candidates->keys, candidates->keys + candidates->most, candidates->most * sizeof(Key));
}

static void add_classes(Candidates *candidates, const Context *context, const float *logits, float least_logit,
                        size_t index) {
    float objectness = head_probability(logits[FIELD_OBJECT]);
    Key best = 0;
    for (int i = 0; i < context->heads.class_count; i++) {
        float score = logits[BOX_FIELDS + i] > least_logit ? objectness * head_probability(logits[BOX_FIELDS + i]) : 0;
        Key key = score > context->detect.confidence ? key_of(score, index + i) : 0;
        if (context->detect.every_class)
            add_candidate(candidates, key);
        else
            best = GREATER(best, key);
    }
    add_candidate(candidates, best);
}

static size_t level_slots(const Call *call, const Heads *heads, int level) {
    return (size_t)call->inputs[level].shape.height * call->inputs[level].shape.width * heads->anchor_count;
}

static void gather(Candidates *candidates, const Call *call, const Context *context, int image) {
    const Heads *heads = &context->heads;
    float least_logit = detect_logit_floor(context->detect.confidence);
    size_t slot = 0;
    for (int level = 0; level < call->input_count; level++) {
        const View *head = &call->inputs[level];
        size_t end = view_row_at(head, image + 1, 0, 0);
        for (size_t row = view_row_at(head, image, 0, 0); row < end; row++) {
            const float *logits = (const float *)view_row(head, row);
            for (int anchor = 0; anchor < heads->anchor_count; anchor++, slot++, logits += head_fields(heads))
                if (logits[FIELD_OBJECT] > least_logit)
                    add_classes(candidates, context, logits, least_logit, slot * heads->class_count);
        }
    }
}

static Detection decode(const Call *call, const Heads *heads, int image, Key key) {
    uint32_t bits = key >> 32, index = ~(uint32_t)key;
    Detection detection = {.class_index = (int)(index % heads->class_count)};
    memcpy(&detection.score, &bits, sizeof bits);
    size_t slot = index / heads->class_count;
    int level = 0;
    for (; slot >= level_slots(call, heads, level); level++)
        slot -= level_slots(call, heads, level);
    const View *head = &call->inputs[level];
    int anchor = (int)(slot % heads->anchor_count), cell = (int)(slot / heads->anchor_count);
    int row = cell / head->shape.width, column = cell % head->shape.width;
    const float *logits = (const float *)view_row(head, view_row_at(head, image, row, column));
    detection.box = detect_box(heads, level, row, column, anchor, logits + (size_t)anchor * head_fields(heads));
    return detection;
}

enum { BLOCK = 16 };

// Detections that were kept, laid out so that a candidate is held against a block of them at once.
typedef struct {
    float left[BLOCK], top[BLOCK], right[BLOCK], bottom[BLOCK];
    int class_number[BLOCK]; // from 1, so that an empty place matches nothing
} Block;

static void keep(Block *blocks, int place, const Detection *detection) {
    Block *block = &blocks[place / BLOCK];
    int i = place % BLOCK;
    if (!i)
        *block = (Block){0};
    block->left[i] = detection->box.left;
    block->top[i] = detection->box.top;
    block->right[i] = detection->box.right;
    block->bottom[i] = detection->box.bottom;
    block->class_number[i] = detection->class_index + 1;
}

static bool is_suppressed(const Block *blocks, int count, Detection detection, float iou) {
    int suppressed = 0;
    for (const Block *block = blocks; !suppressed && block < blocks + DIVIDE_UP(count, BLOCK); block++)
        for (int i = 0; i < BLOCK; i++)
            suppressed |= (block->class_number[i] == detection.class_index + 1) &
                          detect_overlaps((Box){block->left[i], block->top[i], block->right[i], block->bottom[i]},
                                          detection.box, iou);
    return suppressed;
}

static size_t most_candidates(const Call *call, const Context *context) {
    size_t possible = 0;
    for (int level = 0; level < call->input_count; level++)
        possible += level_slots(call, &context->heads, level) * context->heads.class_count;
    return LESSER(possible, (size_t)GREATER(context->detect.most_candidates, 1));
}

// A thread's keys, then its blocks.
static size_t thread_scratch(const Call *call, const Context *context) {
    return 2 * most_candidates(call, context) * sizeof(Key) +
           DIVIDE_UP((size_t)context->detect.most_detections, BLOCK) * sizeof(Block);
}

static size_t scratch_size(const Call *call, const Workspace *work) {
    return thread_scratch(call, work->context) * work->threads;
}

static void run(const Call *call, const Workspace *work) {
    const Context *context = work->context;
    size_t most = most_candidates(call, context);
    int most_detections = context->detect.most_detections;
#pragma omp parallel for schedule(static, 1)
    for (int image = 0; image < call->inputs[0].shape.batch; image++) {
        Key *keys = (Key *)((char *)work->scratch + thread_scratch(call, context) * omp_get_thread_num());
        Block *blocks = (Block *)(keys + 2 * most);
        Candidates candidates = {keys, 0, most, 0};
        gather(&candidates, call, context, image);
        make_heap(&candidates);
        Detection *kept = (Detection *)call->outputs[0].data + (size_t)image * most_detections;
        int count = 0;
        for (size_t tried = 0; tried < most && candidates.count && count < most_detections; tried++) {
            Detection detection = decode(call, &context->heads, image, take_best(&candidates));
            if (is_suppressed(blocks, count, detection, context->detect.iou))
                continue;
            keep(blocks, count, &detection);
            kept[count++] = detection;
        }
        memset(kept + count, 0, (size_t)(most_detections - count) * sizeof *kept);
        ((int *)call->outputs[1].data)[image] = count;
    }
}

const Kernel cpu_detect = {run, scratch_size};
