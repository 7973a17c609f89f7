#include "jobs/expand.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/copies.h"
#include "data/writer.h"
#include "nn/backend/backend.h"

#include <math.h>
#include <omp.h>

typedef struct {
    const Expansion *expansion;
    Subset training; // shuffled, since the first may get one copy more
    Device *device;  // the processor, whose memory is ours
    Writer *writer;
} Job;

static const char *change_name(Change change) {
    static const char *const names[] = {COPY_GEOMETRIC, COPY_COLOUR, COPY_MIXED};
    _Static_assert(COUNT_OF(names) == CHANGE_KINDS, "splits know copies by these words, in COPY_KINDS");
    return names[change];
}

// An image's copies take the kinds in turn, each image starting with another.
static Change change_of(int place, int copy) {
    return (Change)((place + copy) % CHANGE_KINDS);
}

static int copies_of(const Job *job, int place) {
    return job->expansion->count / job->training.count - 1 + (place < job->expansion->count % job->training.count);
}

static Augmentation limit_to(Augmentation all, Change change) {
    if (change == CHANGE_COLOUR)
        return (Augmentation){.hue = all.hue, .saturation = all.saturation, .value = all.value};
    if (change == CHANGE_GEOMETRIC)
        all.hue = all.saturation = all.value = 0;
    return all;
}

static bool write_copy(const Job *job, int place, int copy, Image source, Image *target, Error *error) {
    int index = job->training.indices[place], count;
    const Sample *sample = &job->training.dataset->samples[index];
    Change change = change_of(place, copy);
    Augmentation augmentation = limit_to(job->expansion->augmentation, change);
    Random random = random_stream(job->expansion->seed, (uint64_t)(index + 1) << 32 | (uint64_t)copy);
    Label *labels = NEW(Label, sample->label_count);
    Composition composition = augment_plan_whole(sample, &augmentation, &random, labels, &count);
    composition.scenes[0].tiles[0].image = source;
    for (int i = 0; change != CHANGE_COLOUR && i < count; i++) { // VOC's readers expect whole pixels
        Box box = labels[i].box;
        labels[i].box = (Box){roundf(box.left), roundf(box.top), roundf(box.right), roundf(box.bottom)};
    }
    View pixels = {target->pixels, {1, target->height, target->width, 3}, 3, TYPE_U8};
    char *suffix = text_format("_%s%d", change_name(change), copy + 1);
    bool ok = job->device->compose(job->device, &composition, pixels, error) &&
              writer_add(job->writer, index, suffix, target, labels, count, error);
    free(suffix);
    free(labels);
    return ok;
}

static bool write_copies(const Job *job, int place, Error *error) {
    const Sample *sample = subset_sample(&job->training, place);
    Image source = {0}, target = {0};
    bool ok = image_read(sample->path, &source, error) &&
              ((source.width == sample->width && source.height == sample->height) ||
               FAIL(error, "%s: has changed size since the data set was read", sample->path)) &&
              image_create(&target, source.width, source.height, error);
    for (int copy = 0; ok && copy < copies_of(job, place); copy++)
        ok = write_copy(job, place, copy, source, &target, error);
    free(source.pixels);
    free(target.pixels);
    return ok;
}

// A thread an image, since decoding and encoding take most of the time.
static bool write_all_copies(const Job *job, int threads, Error *error) {
    _Atomic bool ok = true;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (int place = 0; place < job->training.count; place++) {
        Error own;
        if (omp_get_thread_num() == 0)
            log_progress((double)place / job->training.count, "augmenting: %d of %d images", place,
                         job->training.count);
        if (ok && copies_of(job, place) && !write_copies(job, place, &own)) {
#pragma omp critical(expand)
            *error = own;
            ok = false;
        }
    }
    log_progress_end();
    return ok;
}

bool expand_dataset(const Dataset *dataset, const char *folder, const Expansion *expansion, int made[CHANGE_KINDS],
                    Error *error) {
    Job job = {.expansion = expansion, .training = subset_of_split(dataset, SPLIT_TRAIN)};
    int threads = expansion->threads ? expansion->threads : omp_get_max_threads();
    Random random = random_stream(expansion->seed, 0);
    random_shuffle(&random, job.training.indices, job.training.count);
    if (expansion->count > job.training.count)
        job.device = cpu_open(1, NULL, error);
    else
        error_set(error, "%s: already has %d training images; --count is their number afterwards, so give more",
                  dataset->root, job.training.count);
    job.writer = job.device ? writer_open(folder, dataset, expansion->sheet, error) : NULL;
    bool ok = job.writer && writer_copy_all(job.writer, error) && write_all_copies(&job, threads, error) &&
              writer_finish(job.writer, error);
    for (int place = 0; ok && place < job.training.count; place++)
        for (int copy = 0; copy < copies_of(&job, place); copy++)
            made[change_of(place, copy)]++;
    writer_free(job.writer);
    if (job.device)
        job.device->close(job.device);
    free(job.training.indices);
    return ok;
}
