#include "data/anchors.h"

#include "base/log.h"
#include "base/memory.h"
#include "data/augment.h"
#include "data/plot.h"

#include <math.h>
#include <string.h>

// Clustering sees a seeded draw of the labels, so that its time has a bound. The figures reported are of them all.
enum { MOST_CLUSTERED = 20000, MOST_PLOTTED = 5000 };
enum { STARTS = 30, MOST_ROUNDS = 100, MUTATIONS = 1000, LEAST_SIDE = 2 };
static const double ENOUGH_RECALL = 0.98;

typedef struct {
    float *widths, *heights;
    int count;
} Sizes;

// With `jitter`, each image's scale is off by up to a tenth: always by the same, so that recalls can be compared.
static Sizes label_sizes(const Subset *samples, int size, bool jitter) {
    size_t most = 0;
    for (int i = 0; i < samples->count; i++)
        most += subset_sample(samples, i)->label_count;
    Sizes sizes = {NEW(float, most), NEW(float, most), 0};
    Random random = random_stream(0, 0);
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        float scale = (jitter ? random_uniform(&random, 0.9, 1.1) : 1) * size / GREATER(sample->width, sample->height);
        for (int j = 0; j < sample->label_count; j++) {
            const Label *label = &sample->labels[j];
            if (label_is_trained(label)) {
                sizes.widths[sizes.count] = scale * (label->box.right - label->box.left);
                sizes.heights[sizes.count++] = scale * (label->box.bottom - label->box.top);
            }
        }
    }
    return sizes;
}

static void sizes_free(Sizes *sizes) {
    free(sizes->widths);
    free(sizes->heights);
}

static void drop_specks(Sizes *sizes) {
    int kept = 0;
    for (int i = 0; i < sizes->count; i++)
        if (sizes->widths[i] >= LEAST_SIDE || sizes->heights[i] >= LEAST_SIDE) {
            sizes->widths[kept] = sizes->widths[i];
            sizes->heights[kept++] = sizes->heights[i];
        }
    sizes->count = kept;
}

// Moves a random `count` of the sizes to the front, and returns those.
static Sizes draw_sizes(const Sizes *sizes, int count, Random *random) {
    Sizes drawn = {sizes->widths, sizes->heights, LESSER(count, sizes->count)};
    for (int i = 0; i < drawn.count; i++) {
        int j = i + random_below(random, sizes->count - i);
        float width = drawn.widths[i], height = drawn.heights[i];
        drawn.widths[i] = drawn.widths[j];
        drawn.heights[i] = drawn.heights[j];
        drawn.widths[j] = width;
        drawn.heights[j] = height;
    }
    return drawn;
}

// A label's fit to an anchor is the least of the four ratios of their sides.
static void best_fits(const Sizes *sizes, const float *anchors, int count, float *fits) {
    const float *widths = sizes->widths, *heights = sizes->heights;
    memset(fits, 0, sizes->count * sizeof *fits);
    for (int anchor = 0; anchor < count; anchor++) {
        float width = anchors[2 * anchor], height = anchors[2 * anchor + 1];
#pragma omp simd
        for (int i = 0; i < sizes->count; i++) {
            float across = widths[i] * (1 / width), down = heights[i] * (1 / height), best = fits[i];
            float under = LESSER(across, down), over = 1 / GREATER(across, down), fit = LESSER(under, over);
            fits[i] = GREATER(fit, best);
        }
    }
}

static float best_iou(float width, float height, const float *anchors, int count) {
    float best = 0;
    for (const float *anchor = anchors; anchor < anchors + 2 * count; anchor += 2) {
        float overlap = LESSER(width, anchor[0]) * LESSER(height, anchor[1]);
        best = GREATER(best, overlap / (width * height + anchor[0] * anchor[1] - overlap));
    }
    return best;
}

AnchorFit anchors_measure(const Subset *samples, int size, float ratio, const float *anchors, int count) {
    Sizes exact = label_sizes(samples, size, false), jittered = label_sizes(samples, size, true);
    float *fits = NEW(float, exact.count);
    best_fits(&jittered, anchors, count, fits);
    double recalled = 0, iou = 0, divisor = GREATER(exact.count, 1);
    for (int i = 0; i < exact.count; i++) {
        recalled += fits[i] > 1 / ratio;
        iou += best_iou(exact.widths[i], exact.heights[i], anchors, count);
    }
    free(fits);
    sizes_free(&exact);
    sizes_free(&jittered);
    return (AnchorFit){recalled / divisor, iou / divisor, exact.count};
}

// What a squared difference along this axis weighs, once the axis is divided by its standard deviation.
static float axis_weight(const float *values, int count) {
    double mean = 0, variance = 0;
    for (int i = 0; i < count; i++)
        mean += (double)values[i] / count;
    for (int i = 0; i < count; i++)
        variance += (values[i] - mean) * (values[i] - mean) / count;
    return (float)(1 / fmax(variance, 1e-6));
}

typedef struct {
    Sizes sizes;
    float width_weight, height_weight;
    float *squares; // for each size, the squared distance to the nearest centre
    int *nearest;
} Clustering;

// One round of Lloyd's algorithm. Returns the mean distance before the move; a centre without members stays.
static double move_centres(const Clustering *clustering, float *centres, int count) {
    Clustering local = *clustering;
    const Sizes *sizes = &local.sizes;
    for (int i = 0; i < sizes->count; i++)
        local.squares[i] = INFINITY;
    for (int centre = 0; centre < count; centre++) {
        float width = centres[2 * centre], height = centres[2 * centre + 1];
#pragma omp simd
        for (int i = 0; i < sizes->count; i++) {
            float across = sizes->widths[i] - width, down = sizes->heights[i] - height, least = local.squares[i];
            float square = local.width_weight * across * across + local.height_weight * down * down;
            local.nearest[i] += (centre - local.nearest[i]) & -(square < least);
            local.squares[i] = LESSER(square, least);
        }
    }
    double distance = 0, (*sums)[3] = allocate(count, sizeof *sums);
    for (int i = 0; i < sizes->count; i++) {
        double *sum = sums[local.nearest[i]];
        sum[0] += sizes->widths[i];
        sum[1] += sizes->heights[i];
        sum[2]++;
        distance += sqrtf(local.squares[i]);
    }
    for (int i = 0; i < 2 * count; i++)
        if (sums[i / 2][2] > 0)
            centres[i] = (float)(sums[i / 2][i % 2] / sums[i / 2][2]);
    free(sums);
    return distance / sizes->count;
}

static void run_kmeans(const Sizes *sizes, Random *random, float *anchors, int count) {
    Clustering clustering = {*sizes, axis_weight(sizes->widths, sizes->count),
                             axis_weight(sizes->heights, sizes->count), NEW(float, sizes->count),
                             NEW(int, sizes->count)};
    float *centres = NEW(float, 2 * count);
    double best = INFINITY;
    for (int start = 0; start < STARTS; start++) {
        Sizes drawn = draw_sizes(sizes, count, random);
        for (int i = 0; i < count; i++) {
            centres[2 * i] = drawn.widths[i];
            centres[2 * i + 1] = drawn.heights[i];
        }
        double distance = move_centres(&clustering, centres, count), before = INFINITY;
        for (int round = 1; round < MOST_ROUNDS && fabs(before - distance) > 1e-5; round++) {
            before = distance;
            distance = move_centres(&clustering, centres, count);
        }
        if (distance < best) {
            best = distance;
            memcpy(anchors, centres, 2 * count * sizeof *anchors);
        }
    }
    free(centres);
    free(clustering.squares);
    free(clustering.nearest);
}

static double total_fit(const Sizes *sizes, float ratio, const float *anchors, int count, float *fits) {
    best_fits(sizes, anchors, count, fits);
    double total = 0;
    for (int i = 0; i < sizes->count; i++)
        total += fits[i] > 1 / ratio ? fits[i] : 0;
    return total;
}

// K-means minimises a distance; this climbs on the fit that the loss matches by.
static void refine(const Sizes *sizes, float ratio, Random *random, float *anchors, int count) {
    float *trial = NEW(float, 2 * count), *fits = NEW(float, sizes->count);
    for (int i = 0; i < 2 * count; i++)
        anchors[i] = fmaxf(anchors[i], LEAST_SIDE);
    double best = total_fit(sizes, ratio, anchors, count, fits);
    for (int mutation = 0; mutation < MUTATIONS; mutation++) {
        double spread = 0.1 * random_uniform(random, 0, 1);
        for (int i = 0; i < 2 * count; i++) {
            double factor = random_uniform(random, 0, 1) < 0.9 ? 1 + spread * random_normal(random) : 1;
            trial[i] = (float)fmax(anchors[i] * fmin(fmax(factor, 0.3), 3), LEAST_SIDE);
        }
        double fit = total_fit(sizes, ratio, trial, count, fits);
        if (fit > best) {
            best = fit;
            memcpy(anchors, trial, 2 * count * sizeof *anchors);
        }
    }
    free(trial);
    free(fits);
}

static int compare_areas(const void *first, const void *second) {
    const float *a = first, *b = second;
    float difference = a[0] * a[1] != b[0] * b[1] ? a[0] * a[1] - b[0] * b[1] : a[0] - b[0];
    return (difference > 0) - (difference < 0);
}

bool anchors_cluster(const Subset *samples, int size, float ratio, uint64_t seed, float *anchors, int count,
                     Error *error) {
    Sizes sizes = label_sizes(samples, size, false);
    drop_specks(&sizes);
    bool ok = sizes.count >= count ||
              FAIL(error, "%s: %d anchors need as many labels of %d pixels or more at size %d, but there are %d",
                   samples->dataset->root, count, LEAST_SIDE, size, sizes.count);
    if (ok) {
        Random random = random_stream(seed, 0);
        Sizes drawn = draw_sizes(&sizes, MOST_CLUSTERED, &random);
        run_kmeans(&drawn, &random, anchors, count);
        refine(&drawn, ratio, &random, anchors, count);
        for (int i = 0; i < 2 * count; i++)
            anchors[i] = roundf(10 * anchors[i]) / 10; // so that what is printed is what was measured
        qsort(anchors, count, 2 * sizeof *anchors, compare_areas);
    }
    sizes_free(&sizes);
    return ok;
}

static void keep_anchors(AnchorFit fit) {
    log_note("anchors: kept; best possible recall %.4f, mean IoU %.3f", fit.best_possible_recall, fit.mean_iou);
}

bool anchors_choose(AnchorPolicy policy, const Subset *samples, int size, float ratio, uint64_t seed, float *anchors,
                    int count, Error *error) {
    AnchorFit before = anchors_measure(samples, size, ratio, anchors, count);
    if (!before.label_count)
        return FAIL(error, "%s: the training images have no labels to learn from", samples->dataset->root);
    if (policy == ANCHORS_KEEP || (policy == ANCHORS_AUTO && before.best_possible_recall > ENOUGH_RECALL)) {
        keep_anchors(before);
        return true;
    }
    float *found = duplicate(anchors, 2 * count, sizeof *anchors);
    Error reason;
    bool clustered = anchors_cluster(samples, size, ratio, seed, found, count, &reason);
    if (!clustered)
        log_warning("%s", reason.message);
    AnchorFit after = anchors_measure(samples, size, ratio, found, count);
    if (clustered && (policy == ANCHORS_KMEANS || after.best_possible_recall > before.best_possible_recall)) {
        memcpy(anchors, found, 2 * count * sizeof *anchors);
        log_note("anchors: clustered; best possible recall %.4f -> %.4f, mean IoU %.3f -> %.3f",
                 before.best_possible_recall, after.best_possible_recall, before.mean_iou, after.mean_iou);
    } else {
        keep_anchors(before);
    }
    free(found);
    return true;
}

bool anchors_plot(const Subset *samples, int size, const float *anchors, int count, const char *path, Error *error) {
    Sizes sizes = label_sizes(samples, size, false), marks = {NEW(float, count), NEW(float, count), count};
    for (int i = 0; i < count; i++) {
        marks.widths[i] = anchors[2 * i];
        marks.heights[i] = anchors[2 * i + 1];
    }
    Random random = random_stream(0, 0);
    Sizes drawn = draw_sizes(&sizes, MOST_PLOTTED, &random);
    Series series[] = {{"labels", MARK_DOTS, drawn.widths, drawn.heights, drawn.count},
                       {"anchors", MARK_RINGS, marks.widths, marks.heights, count}};
    Plot plot = {.title = "Label sizes and anchors",
                 .x_label = "width (input pixels)",
                 .y_label = "height (input pixels)",
                 .series = series,
                 .series_count = COUNT_OF(series)};
    bool ok = plot_write(&plot, path, error);
    sizes_free(&sizes);
    sizes_free(&marks);
    return ok;
}
