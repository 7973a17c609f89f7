#include "infer/tiles.h"

#include "base/memory.h"
#include "infer/seams.h"

struct Tiler {
    Detector *detector;
    const Model *model;
    DetectorOptions options;
    Tiling tiling;
    int most_batch;
    Photo *tiles; // these two have room for a batch
    Detections *found;
    Detection *merged;
    float lost_score;
};

Tiler *tiler_create(Detector *detector, const Model *model, const DetectorOptions *options, Tiling tiling, int batch) {
    Tiler *tiler = NEW(Tiler, 1);
    *tiler = (Tiler){detector, model, *options, tiling, .most_batch = GREATER(batch, 1)};
    tiler->tiles = NEW(Photo, tiler->most_batch);
    tiler->found = NEW(Detections, tiler->most_batch);
    return tiler;
}

void tiler_free(Tiler *tiler) {
    if (!tiler)
        return;
    for (int i = 0; i < tiler->most_batch; i++)
        photo_free(&tiler->tiles[i]);
    free(tiler->tiles);
    free(tiler->found);
    free(tiler->merged);
    free(tiler);
}

static void note_limit(Tiler *tiler, Detections found) {
    float score = detections_missing_under(found, &tiler->options.settings);
    tiler->lost_score = GREATER(tiler->lost_score, score);
}

static bool fill_tiles(Tiler *tiler, const Image *original, const TileGrid *grid, int first, int count, Error *error) {
    for (int i = 0; i < count; i++) {
        Box box = tile_grid_box(grid, first + i);
        Pixels part = pixels_crop(pixels_of_image(original), (int)box.left, (int)box.top, grid->tile[0], grid->tile[1]);
        if (!photo_fill(&tiler->tiles[i], &part, tiler->model, tiler->options.size, error))
            return false;
    }
    return true;
}

static bool run_tiles(Tiler *tiler, const Image *original, const TileGrid *grid, Seams *seams, Error *error) {
    int total = tile_grid_count(grid), batch = even_batch(total, tiler->most_batch);
    for (int first = 0; first < total; first += batch) {
        int count = LESSER(batch, total - first);
        if (!fill_tiles(tiler, original, grid, first, count, error) ||
            !detector_run_batch(tiler->detector, tiler->tiles, count, batch, tiler->found, error))
            return false;
        for (int i = 0; i < count; i++) {
            note_limit(tiler, tiler->found[i]);
            seams_add(seams, tiler->found[i].items, tiler->found[i].count);
        }
    }
    return true;
}

static bool run_grid(Tiler *tiler, const Photo *photo, const TileGrid *grid, Detections *found, Error *error) {
    float pixel = (float)tiler->tiling.side / (float)tiler->options.size;
    Seams *seams = seams_create(grid, pixel, tiler->options.settings.iou);
    if (!run_tiles(tiler, &photo->original, grid, seams, error) ||
        !detector_run(tiler->detector, photo, found, error)) {
        seams_free(seams);
        return false;
    }
    seams_add(seams, found->items, found->count);
    free(tiler->merged);
    found->items = tiler->merged = seams_merge(seams, &found->count);
    return true;
}

bool tiler_run(Tiler *tiler, const Photo *photo, const char *name, Detections *found, Error *error) {
    int width = photo->letterbox.photo_width, height = photo->letterbox.photo_height;
    int side = tiler->tiling.side ? tiler->tiling.side : GREATER(width, height);
    TileGrid grid = tile_grid_plan(width, height, side, tiler->tiling.overlap);
    tiler->lost_score = 0;
    if (tile_grid_count(&grid) > MOST_TILES)
        return FAIL(error, "%s: would have %d tiles, over the limit of %d; give a larger --tile-size", name,
                    tile_grid_count(&grid), MOST_TILES);
    if (tile_grid_count(&grid) > 1)
        return run_grid(tiler, photo, &grid, found, error);
    if (!detector_run(tiler->detector, photo, found, error))
        return false;
    note_limit(tiler, *found);
    return true;
}

float tiler_lost_score(const Tiler *tiler) {
    return tiler->lost_score;
}
