#include "prune/batches.h"

#include "base/log.h"

#include <omp.h>

enum { CACHE_BYTES = 512 << 20 };

Loader *batches_open(const Subset *samples, const Model *model, int batch, uint64_t seed, const int *class_map) {
    return loader_create(samples, &(LoaderOptions){model->size, batch, seed, omp_get_max_threads(), CACHE_BYTES,
                                                   class_map, model->stretch_width, model->stretch_height});
}

bool batches_visit(Loader *loader, int count, const char *title, BatchVisit visit, void *context, Error *error) {
    bool ok = true;
    for (int number = 0, per_epoch = loader_batch_count(loader); ok && number < count; number++) {
        log_progress((double)number / count, "%s", title);
        Batch batch;
        ok = loader_batch(loader, &DEFAULT_AUGMENTATION, number / per_epoch, number % per_epoch, &batch, error) &&
             visit(context, &batch, number, error);
    }
    log_progress_end();
    return ok;
}
