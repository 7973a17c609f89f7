#include "train/stepper.h"

#include "base/log.h"
#include "base/memory.h"
#include "train/teacher.h"

// Validation and the kernels' own scratch memory need the rest.
static const double USABLE_SHARE = 0.85;

// Under this many images, a process's own BN statistics are too noisy to be worth the time that they save.
enum { FEWEST_UNSYNCED_IMAGES = 8 };

static Sharing sharing_of(Team *team, const Recipe *recipe, int images) {
    if (!team)
        return (Sharing){0};
    bool few = images / team->size < FEWEST_UNSYNCED_IMAGES;
    return (Sharing){team, images, recipe->sync_bn == SYNC_BN_ON || (recipe->sync_bn == SYNC_BN_AUTO && few)};
}

// For a part of `images`, which the team's processes share.
static EngineOptions engine_options(const Workshop *workshop, const Model *model, const Recipe *recipe, int images,
                                    int size) {
    return (EngineOptions){.purpose = PURPOSE_TRAIN,
                           .batch = team_share(workshop->team, images).count,
                           .height = size,
                           .width = size,
                           .precision = workshop->precision,
                           .loss = recipe_loss(recipe, &model->graph.heads, size),
                           .optimizer = recipe->optimizer,
                           .most_targets = 1,
                           .teacher = workshop->teacher,
                           .distill = recipe->distill,
                           .sharing = sharing_of(workshop->team, recipe, images)};
}

// Always fails.
static bool advise_size(const Workshop *workshop, const Model *model, const Recipe *recipe, int images, size_t needed,
                        size_t room, Error *error) {
    const char *name = workshop->device->name;
    int stride = graph_largest_stride(&model->graph), own = team_share(workshop->team, images).count;
    size_t bytes = needed;
    for (int size = recipe->size - stride; size > 0; size -= stride) {
        EngineOptions options = engine_options(workshop, model, recipe, images, size);
        if (!engine_measure(workshop->device, model, &options, &bytes, error))
            return false;
        if (bytes <= room)
            return FAIL(error,
                        "training on %d image%s of size %d needs %zu MB, and %s has %zu MB for it; --size %d fits", own,
                        own == 1 ? "" : "s", recipe->size, needed >> 20, name, room >> 20, size);
    }
    return FAIL(error, "this model needs at least %zu MB to train, and %s has %zu MB for it; choose a smaller one",
                bytes >> 20, name, room >> 20);
}

bool stepper_plan(const Workshop *workshop, const Model *model, const Recipe *recipe, int *parts, Error *error) {
    Device *device = workshop->device;
    int processes = workshop->team ? workshop->team->size : 1, fewest = recipe->batch;
    if (recipe->batch < processes)
        return FAIL(error, "%d processes cannot share a batch of %d; --batch counts the images of them all", processes,
                    recipe->batch);
    if (workshop->teacher && !teacher_check(workshop->teacher, model, error))
        return false;
    size_t room = (size_t)(USABLE_SHARE * (double)device->free_bytes(device)) / (1 + device->other_tenants), bytes = 0;
    for (*parts = 1; recipe->batch / *parts >= processes; (*parts)++) {
        if (recipe->batch % *parts)
            continue;
        fewest = recipe->batch / *parts;
        EngineOptions options = engine_options(workshop, model, recipe, fewest, recipe->size);
        if (!engine_measure(device, model, &options, &bytes, error))
            return false;
        if (bytes <= room)
            return true;
    }
    return advise_size(workshop, model, recipe, fewest, bytes, room, error);
}

static int most_of_team(Team *team, int own) {
    int most = own;
    for (int rank = 0; team && rank < team->size; rank++) {
        int value = own;
        team->broadcast(team, rank, &value, sizeof value);
        most = GREATER(most, value);
    }
    return most;
}

bool stepper_open(Stepper *stepper, const Workshop *workshop, const Model *model, const Recipe *recipe,
                  int most_targets, Error *error) {
    *stepper = (Stepper){.size = recipe->size};
    if (!stepper_plan(workshop, model, recipe, &stepper->parts, error))
        return false;
    int parts = stepper->parts = most_of_team(workshop->team, stepper->parts), images = recipe->batch / parts;
    Share own = team_share(workshop->team, images);
    stepper->images = own.count;
    stepper->share = (Share){own.first * parts, own.count * parts};
    if (parts > 1)
        log_note(
            "a batch of %d does not fit in memory, so it runs in %d parts of %d; batch norm sees one part at a time",
            recipe->batch, parts, images);
    EngineOptions options = engine_options(workshop, model, recipe, images, recipe->size);
    if (workshop->team)
        log_note("each process takes %s%d of the %d images; batch norm sees %s",
                 images % workshop->team->size ? "up to " : "", own.count, images,
                 options.sharing.statistics ? "them all" : "only those");
    options.most_targets = GREATER((int)DIVIDE_UP((int64_t)most_targets * stepper->share.count, recipe->batch), 1);
    stepper->targets = NEW(Target, options.most_targets);
    stepper->engine = engine_create(workshop->device, model, &options, error);
    return stepper->engine != NULL;
}

void stepper_close(Stepper *stepper) {
    engine_free(stepper->engine);
    free(stepper->targets);
    *stepper = (Stepper){0};
}

bool stepper_run(Stepper *stepper, const Batch *batch, StepSettings step, Error *error) {
    for (int part = 0, next = 0; part < stepper->parts; part++) {
        int first = part * stepper->images, count = 0;
        for (; next < batch->target_count && batch->targets[next].image < first + stepper->images; next++) {
            stepper->targets[count] = batch->targets[next];
            stepper->targets[count++].image -= first;
        }
        StepSettings own = step;
        own.restart = step.restart && part == 0;
        own.apply = step.apply && part == stepper->parts - 1;
        if (!engine_compose(stepper->engine, batch->compositions + first, error) ||
            !engine_set_targets(stepper->engine, stepper->targets, count, error) ||
            !engine_set_step(stepper->engine, &own, error) || !engine_run(stepper->engine, error))
            return false;
    }
    return true;
}

bool stepper_render(Stepper *stepper, const Batch *batch, uint8_t *pixels, Error *error) {
    size_t image_bytes = (size_t)stepper->size * stepper->size * 3;
    for (int first = 0; first < stepper->parts * stepper->images; first += stepper->images)
        if (!engine_compose(stepper->engine, batch->compositions + first, error) ||
            !engine_read_pixels(stepper->engine, pixels + first * image_bytes, error))
            return false;
    return true;
}
