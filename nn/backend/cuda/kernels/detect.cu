// Candidates are listed as sortable keys. One block an image then takes them a chunk at a time, best first, and
// stops once it has enough detections: the rest are never sorted or decoded.
#include "nn/backend/cuda/kernels/levels.cuh"

enum { CHUNK = 1024, DIGITS = 256 };

// The score's bits, then the complement of (slot, class): the larger key is the better candidate. None is 0.
typedef unsigned long long Key;

struct Candidates {
    Key *keys;
    size_t capacity; // for each image
    unsigned *counts;
};

static __global__ void list_candidates(const __grid_constant__ Levels levels, DetectSettings settings,
                                       Candidates candidates) {
    int image = (int)blockIdx.y, index = (int)item_index(), classes = levels.heads.class_count;
    if (index >= levels.slots())
        return;
    const float *logits = slot_at(levels, image, index).logits;
    float object = head_probability(logits[FIELD_OBJECT]);
    if (!(object > settings.confidence))
        return;
    auto list = [&](Key key) {
        candidates.keys[image * candidates.capacity + atomicAdd(&candidates.counts[image], 1U)] = key;
    };
    Key best = 0;
#pragma unroll 4
    for (int i = 0; i < classes; i++) {
        float score = object * head_probability(logits[BOX_FIELDS + i]);
        Key key =
            score > settings.confidence ? (Key)__float_as_uint(score) << 32 | ~((unsigned)index * classes + i) : 0;
        if (key && settings.every_class)
            list(key);
        else
            best = GREATER(best, key);
    }
    if (best)
        list(best);
}

// A floor such that between half a chunk and a whole one (or all that are left) lie from it up to below `ceiling`.
static DEVICE Key find_floor(const Key *keys, unsigned count, unsigned left, Key ceiling) {
    __shared__ unsigned histogram[DIGITS], above;
    __shared__ Key prefix;
    if (left <= CHUNK)
        return 0;
    if (threadIdx.x == 0) {
        prefix = 0;
        above = 0;
    }
    for (int shift = 56;; shift -= 8) {
        if (threadIdx.x < DIGITS)
            histogram[threadIdx.x] = 0;
        __syncthreads();
        for (unsigned i = threadIdx.x; i < count; i += CHUNK)
            if (keys[i] < ceiling && (keys[i] ^ prefix) >> shift < DIGITS)
                atomicAdd(&histogram[keys[i] >> shift & (DIGITS - 1)], 1U);
        __syncthreads();
        // More than a chunk are left, so some digit does not fit.
        if (threadIdx.x == 0) {
            int digit = DIGITS - 1;
            for (; above + histogram[digit] <= CHUNK; digit--)
                above += histogram[digit];
            prefix |= (Key)digit << shift;
        }
        __syncthreads();
        if (above >= CHUNK / 2)
            return prefix + ((Key)1 << shift);
    }
}

// Fills `chunk` with the keys in that range, best first, and returns their number.
static DEVICE int sort_chunk(const Key *keys, unsigned count, Key floor, Key ceiling, Key *chunk) {
    __shared__ unsigned taken;
    if (threadIdx.x == 0)
        taken = 0;
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += CHUNK)
        if (keys[i] >= floor && keys[i] < ceiling)
            chunk[atomicAdd(&taken, 1U)] = keys[i];
    __syncthreads();
    // Keys differ, so the number of better ones is a key's place.
    int size = (int)taken, place = 0;
    bool holds = (int)threadIdx.x < size;
    Key own = holds ? chunk[threadIdx.x] : 0;
    for (int i = 0; holds && i < size; i++)
        place += chunk[i] > own;
    __syncthreads();
    if (holds)
        chunk[place] = own;
    __syncthreads();
    return size;
}

static DEVICE Detection decode(const Levels &levels, int image, Key key) {
    unsigned index = ~(unsigned)key, classes = levels.heads.class_count;
    Slot slot = slot_at(levels, image, (int)(index / classes));
    return {detect_box(&levels.heads, slot.level, slot.y, slot.x, slot.anchor, slot.logits),
            __uint_as_float((unsigned)(key >> 32)), (int)(index % classes)};
}

static DEVICE bool suppresses(const Detection &kept, const Detection &other, float iou) {
    return kept.class_index == other.class_index && detect_overlaps(kept.box, other.box, iou);
}

static __global__ void __launch_bounds__(CHUNK) suppress(const __grid_constant__ Levels levels, DetectSettings settings,
                                                         Candidates candidates, Detection *detections, int *counts) {
    __shared__ Key chunk[CHUNK];
    __shared__ Detection decoded[CHUNK];
    __shared__ bool alive[CHUNK];
    int image = (int)blockIdx.x, own = (int)threadIdx.x, found = 0;
    const Key *keys = candidates.keys + image * candidates.capacity;
    Detection *kept = detections + (size_t)image * settings.most_detections;
    unsigned count = candidates.counts[image], wanted = LESSER(count, (unsigned)settings.most_candidates), seen = 0;
    for (Key ceiling = ~(Key)0; seen < wanted && found < settings.most_detections;) {
        Key floor = find_floor(keys, count, count - seen, ceiling);
        int size = sort_chunk(keys, count, floor, ceiling, chunk);
        size = LESSER(size, (int)(wanted - seen));
        bool lives = own < size;
        Detection detection = lives ? decode(levels, image, chunk[own]) : Detection{};
        for (int i = 0; lives && i < found; i++)
            lives = !suppresses(kept[i], detection, settings.iou);
        decoded[own] = detection;
        alive[own] = lives;
        __syncthreads();
        for (int i = 0; i < size && found < settings.most_detections; i++) {
            if (!alive[i])
                continue;
            if (own == i)
                kept[found] = detection;
            found++;
            if (own > i && lives && suppresses(decoded[i], detection, settings.iou))
                alive[own] = lives = false;
            __syncthreads();
        }
        seen += size;
        ceiling = floor;
    }
    if (own == 0)
        counts[image] = found;
}

static size_t capacity_of(const Context *context, const Levels &levels) {
    return (size_t)levels.slots() * (context->detect.every_class ? levels.heads.class_count : 1);
}

static void launch_detect(const Launch *launch, const Call *call) {
    const Context *context = launch->context;
    Levels levels = levels_of(context, call);
    Candidates candidates = {(Key *)launch->scratch, capacity_of(context, levels), (unsigned *)launch->zeroed};
    start(launch, list_candidates, dim3(blocks_for(levels.slots()).x, levels.batch), THREADS, levels, context->detect,
          candidates);
    start(launch, suppress, dim3(levels.batch), CHUNK, levels, context->detect, candidates,
          (Detection *)call->outputs[0].data, (int *)call->outputs[1].data);
}

static Needs detect_needs(const Context *context, const Call *call) {
    Levels levels = levels_of(context, call);
    return {sizeof(unsigned) * levels.batch, sizeof(Key) * levels.batch * capacity_of(context, levels)};
}

const Kernel kernel_detect = {launch_detect, detect_needs};
