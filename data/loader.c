#include "data/loader.h"

#include "base/memory.h"
#include "data/image_cache.h"
#include "data/stretch.h"

#include <limits.h>
#include <string.h>

enum { IMAGES_AHEAD = 64, LEAST_BATCHES_AHEAD = 2, STRETCH = 1024 };

typedef struct {
    int64_t number; // of the batch, counted through all epochs
    Composition *compositions;
    Targets targets;
    int *places; // in the subset, of every tile of every scene of every composition
    int place_count;
    int held_count; // the cache holds this many of them, from the first
} Plan;

struct Loader {
    Subset samples;
    int *class_map;
    LoaderOptions options;
    Share share; // of each batch
    ImageCache *cache;
    int most_labels; // in one sample

    int *order;    // of the samples in `order_epoch`, as places in the subset
    int *shuffled; // the same, as indices in the data set
    int64_t order_epoch;

    // Batch n has plans[n % plan_count]. Those that are planned were all made for one augmentation.
    Plan *plans;
    int plan_count;
    Augmentation augmentation;
};

Loader *loader_create(const Subset *samples, const LoaderOptions *options) {
    Loader *loader = NEW(Loader, 1);
    loader->samples = subset_stretch(samples, options->stretch_width, options->stretch_height);
    loader->options = *options;
    loader->share = (Share){0, options->batch};
    if (options->class_map)
        loader->class_map = duplicate(options->class_map, samples->dataset->class_count, sizeof(int));
    loader->cache = image_cache_create(&loader->samples, options->size, options->threads, options->cache_bytes);
    for (int i = 0; i < samples->count; i++)
        loader->most_labels = GREATER(loader->most_labels, subset_sample(samples, i)->label_count);
    loader->order = NEW(int, samples->count);
    loader->shuffled = NEW(int, samples->count);
    loader->order_epoch = -1;
    loader->plan_count = 1 + GREATER(LEAST_BATCHES_AHEAD, IMAGES_AHEAD / options->batch);
    loader->plans = NEW(Plan, loader->plan_count);
    for (int i = 0; i < loader->plan_count; i++)
        loader->plans[i] = (Plan){.number = -1, .compositions = NEW(Composition, options->batch)};
    return loader;
}

void loader_free(Loader *loader) {
    if (!loader)
        return;
    image_cache_free(loader->cache);
    for (int i = 0; i < loader->plan_count; i++) {
        free(loader->plans[i].compositions);
        free(loader->plans[i].targets.items);
        free(loader->plans[i].places);
    }
    free(loader->plans);
    free(loader->order);
    free(loader->shuffled);
    free(loader->class_map);
    subset_free_stretched(&loader->samples);
    free(loader);
}

void loader_take_share(Loader *loader, Share share) {
    loader->share = share;
}

int loader_batch_count(const Loader *loader) {
    return DIVIDE_UP(loader->samples.count, loader->options.batch);
}

int loader_most_targets(const Loader *loader, const Augmentation *augmentation) {
    int64_t tiles = (int64_t)(augmentation->mosaic > 0 ? SCENE_TILES : 1) * (augmentation->mixup > 0 ? 2 : 1);
    return (int)LESSER(tiles * loader->options.batch * loader->most_labels, INT_MAX);
}

// Stream 0 of an epoch shuffles it, and each of its images has one of the others.
static Random epoch_stream(const Loader *loader, int64_t epoch, int stream) {
    return random_stream(loader->options.seed, (uint64_t)(epoch + 1) << 32 | (uint64_t)stream);
}

static void shuffle_epoch(Loader *loader, int64_t epoch) {
    Random random = epoch_stream(loader, epoch, 0);
    for (int i = 0; i < loader->samples.count; i++)
        loader->order[i] = i;
    random_shuffle(&random, loader->order, loader->samples.count);
    for (int i = 0; i < loader->samples.count; i++)
        loader->shuffled[i] = loader->samples.indices[loader->order[i]];
    loader->order_epoch = epoch;
}

// The samples from which an image's mosaic and mixup draw the others.
typedef struct {
    Subset samples;
    const int *places; // of those in the loader's subset; NULL if they are all of it
    int own;           // the image's place among them
} Company;

// Drawn from the whole of a large set, each would have to be decoded. So they come from the image's own stretch of the
// epoch's order, which is as random, and which the cache can hold.
static Company company_at(const Loader *loader, int position) {
    int64_t count = loader->samples.count, stretches = count / STRETCH;
    if (stretches < 2)
        return (Company){loader->samples, NULL, loader->order[position]};
    int64_t stretch = position * stretches / count;
    int first = (int)DIVIDE_UP(stretch * count, stretches), end = (int)DIVIDE_UP((stretch + 1) * count, stretches);
    return (Company){
        {loader->samples.dataset, loader->shuffled + first, end - first}, loader->order + first, position - first};
}

static void make_plan(Loader *loader, int64_t number, Plan *plan) {
    int64_t epoch = number / loader_batch_count(loader);
    int first = (int)(number % loader_batch_count(loader)) * loader->options.batch + loader->share.first;
    if (epoch != loader->order_epoch)
        shuffle_epoch(loader, epoch);
    plan->number = number;
    plan->targets.count = plan->place_count = 0;
    for (int image = 0; image < loader->share.count; image++) {
        Random random = epoch_stream(loader, epoch, 1 + first + image);
        Company company = company_at(loader, (first + image) % loader->samples.count);
        AugmentSource source = {&company.samples, loader->class_map, loader->options.size};
        TileSamples used;
        Composition *composition = &plan->compositions[image];
        *composition = augment_plan(&source, &loader->augmentation, company.own, image, &random, &used, &plan->targets);
        for (int scene = 0; scene < composition->scene_count; scene++)
            for (int tile = 0; tile < composition->scenes[scene].tile_count; tile++) {
                int place = used.places[scene][tile];
                APPEND(plan->places, plan->place_count, company.places ? company.places[place] : place);
            }
    }
}

static void drop_plan(Loader *loader, Plan *plan) {
    while (plan->held_count)
        image_cache_release(loader->cache, plan->places[--plan->held_count]);
    plan->number = -1;
}

// Plans the batches from `first` on, and has their images decoded in order of use for as far as the cache has room.
static void plan_from(Loader *loader, const Augmentation *augmentation, int64_t first) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): equal values with other bits only cause a new plan
    bool changed = memcmp(augmentation, &loader->augmentation, sizeof *augmentation) != 0;
    bool foreseen = !changed && loader->plans[first % loader->plan_count].number == first;
    loader->augmentation = *augmentation;
    for (int i = 0; i < loader->plan_count; i++)
        if (!foreseen || loader->plans[i].number < first)
            drop_plan(loader, &loader->plans[i]);
    for (int64_t number = first; number < first + loader->plan_count; number++) {
        Plan *plan = &loader->plans[number % loader->plan_count];
        if (plan->number != number)
            make_plan(loader, number, plan);
        for (; plan->held_count < plan->place_count; plan->held_count++)
            if (!image_cache_hold(loader->cache, plan->places[plan->held_count], number == first))
                return;
    }
}

static bool wait_for_pixels(Loader *loader, Plan *plan, Error *error) {
    const int *place = plan->places;
    for (int image = 0; image < loader->share.count; image++) {
        Composition *composition = &plan->compositions[image];
        for (int scene = 0; scene < composition->scene_count; scene++)
            for (int tile = 0; tile < composition->scenes[scene].tile_count; tile++)
                if (!image_cache_wait(loader->cache, *place++, &composition->scenes[scene].tiles[tile], error))
                    return false;
    }
    return true;
}

bool loader_batch(Loader *loader, const Augmentation *augmentation, int epoch, int index, Batch *batch, Error *error) {
    if (!loader->samples.count)
        return FAIL(error, "there are no images to train on");
    int64_t number = (int64_t)epoch * loader_batch_count(loader) + index;
    plan_from(loader, augmentation, number);
    Plan *plan = &loader->plans[number % loader->plan_count];
    *batch = (Batch){plan->compositions, plan->targets.items, plan->targets.count};
    return wait_for_pixels(loader, plan, error);
}
