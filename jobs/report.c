#include "jobs/report.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/plot.h"
#include "infer/gradcam.h"
#include "jobs/page.h"
#include "train/sparsity.h"

enum { HEATMAPS = 4 /* as in REPORT_FILES */, PICTURE_SIZE = 960, BINS = 50 };

typedef struct {
    const Run *run;
    const Slimming *slimming;
    Page page;
} Report;

static void add_summary(Report *report) {
    const Run *run = report->run;
    const Workshop *workshop = &run->workshop;
    Page *page = &report->page;
    Table table = variants_table(report->slimming->variants, VARIANT_COUNT);
    page_text(page, "p", "%s: %d training and %d validation images, at %d pixels.", run->dataset->root,
              workshop->training.count, workshop->validation.count, run->recipe.size);
    fputs("<table>\n", page->stream);
    for (int row = 0; row < table.rows; row++) {
        fputs("<tr>", page->stream);
        for (int column = 0; column < table.columns; column++)
            page_text(page, row && column ? "td" : "th", "%s", table.cells[row][column]);
        fputs("</tr>\n", page->stream);
    }
    fputs("</table>\n", page->stream);
    page_text(page, "p",
              "Dense is trained without sparsity; sparse goes on with it; cut has lost its weakest channels; pruned is "
              "cut, then fine-tuned. The change is from dense to pruned, and part of any gain comes from the further "
              "epochs. Scores follow the COCO protocol on the validation images, which also chose each stage's best "
              "epoch. Latency is for one square image, with NMS, on %s in %s.",
              workshop->device->name, type_name(workshop->precision));
}

static bool add_file(Report *report, const char *name, const char *caption, Error *error) {
    char *path = path_join(report->run->folder, name);
    bool ok = !file_exists(path) || page_figure(&report->page, path, caption, error);
    free(path);
    return ok;
}

static bool add_plot(Report *report, const Plot *plot, const char *name, const char *caption, Error *error) {
    char *path = path_join(report->run->folder, name);
    bool ok = plot_write(plot, path, error) && page_figure(&report->page, path, caption, error);
    free(path);
    return ok;
}

// The sum of the measures from `first` to `last`, with a line for each stage.
static bool add_curve(Report *report, Measure first, Measure last, const char *label, const char *name,
                      const char *caption, Error *error) {
    int total = 0, done = 0;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        total += report->slimming->histories[stage].count;
    float *x = NEW(float, total), *y = NEW(float, total);
    Series series[STAGE_COUNT];
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        const History *history = &report->slimming->histories[stage];
        int count = history->count;
        series[stage] = (Series){stage_names[stage], count > 1 ? MARK_LINE : MARK_DOTS, x + done, y + done, count};
        for (int epoch = 0; epoch < count; epoch++, done++) {
            x[done] = (float)(done + 1);
            for (Measure measure = first; measure <= last; measure++)
                y[done] += (float)history->epochs[epoch].measures[measure];
        }
    }
    bool ok = add_plot(report, &(Plot){NULL, "epoch", label, series, STAGE_COUNT}, name, caption, error);
    free(x);
    free(y);
    return ok;
}

static int compare_floats(const void *first, const void *second) {
    return (*(const float *)first > *(const float *)second) - (*(const float *)first < *(const float *)second);
}

static bool add_gammas(Report *report, Error *error) {
    float x[BINS], y[2][BINS] = {0}, width = 0;
    Series series[2];
    for (int kind = VARIANT_DENSE; kind <= VARIANT_SPARSE; kind++) {
        const Variant *variant = &report->slimming->variants[kind];
        int count;
        float *gammas = sparsity_gammas(variant->model, &count);
        if (kind == VARIANT_DENSE && count) {
            // A few gammas near the input are many times the rest, and would squeeze them into a corner.
            qsort(gammas, count, sizeof *gammas, compare_floats);
            width = 1.2f * gammas[count - 1 - count / 50] / BINS;
        }
        for (int i = 0; i < count; i++)
            if (gammas[i] < width * (BINS - 0.01f))
                y[kind][(int)(gammas[i] / width)]++;
        free(gammas);
        series[kind] = (Series){variant->name, MARK_BARS, x, y[kind], BINS};
    }
    for (int bin = 0; bin < BINS; bin++)
        x[bin] = ((float)bin + 0.5f) * width;
    return add_plot(report, &(Plot){NULL, "|gamma|", "channels", series, 2}, "gammas.svg",
                    "Batch norm's gammas, without the largest few. The cut takes the channels nearest to zero.", error);
}

static bool add_training(Report *report, Error *error) {
    page_text(&report->page, "h2", "Training");
    fputs("<div class=\"pairs\">\n", report->page.stream);
    bool ok = add_curve(report, MEASURE_MAP50_95, MEASURE_MAP50_95, "mAP50-95", "accuracy.svg",
                        "Accuracy on the validation images.", error) &&
              add_curve(report, MEASURE_BOX_LOSS, MEASURE_CLASS_LOSS, "loss", "loss.svg",
                        "Box, objectness and class loss together, on the training batches.", error) &&
              add_gammas(report, error) && add_file(report, ANCHORS_FILE, "The labels' sizes and the anchors.", error);
    fputs("</div>\n", report->page.stream);
    return ok;
}

static Box scale_box(Box box, float scale) {
    return (Box){box.left * scale, box.top * scale, box.right * scale, box.bottom * scale};
}

// At a size that suits a page, however large the photo is.
static bool write_heatmap(Heatmap map, const Image *photo, Detections found, const Model *model, const char *path,
                          Error *error) {
    int width, height;
    image_fit(photo->width, photo->height, PICTURE_SIZE, &width, &height);
    Image picture;
    if (!image_resize(photo, width, height, RESIZE_AREA, &picture, error))
        return false;
    float scale = (float)PICTURE_SIZE / (float)GREATER(photo->width, photo->height);
    Detection *boxes = NEW(Detection, found.count + 1);
    for (int i = 0; i < found.count; i++)
        boxes[i] = (Detection){scale_box(found.items[i].box, scale), found.items[i].score, found.items[i].class_index};
    map.extent = scale_box(map.extent, scale);
    bool ok = heatmap_write_picture(&map, &picture, (Detections){boxes, found.count}, model->class_names, path, error);
    free(boxes);
    free(picture.pixels);
    return ok;
}

static bool add_heatmap(Report *report, Explainer *explainer, const Variant *variant, const Sample *sample, int number,
                        Error *error) {
    Photo photo;
    if (!photo_read(sample->path, variant->model, report->run->recipe.size, true, &photo, error))
        return false;
    char *name = text_format("gradcam/%d-%s.jpg", number, variant->name), *path = path_join(report->run->folder, name);
    Detections found = {0};
    Heatmap map = {0};
    bool ok = explainer_look(explainer, &photo, &found, error) && explainer_map(explainer, NULL, &map, error) &&
              write_heatmap(map, &photo.original, found, variant->model, path, error);
    char *caption =
        text_format("%s, %s: %d found, %d labelled", sample->name, variant->name, found.count, sample->label_count);
    ok = ok && page_figure(&report->page, path, caption, error);
    free(caption);
    free(map.values);
    free(name);
    free(path);
    photo_free(&photo);
    return ok;
}

// Labelled validation images, spread evenly.
static int choose_samples(const Subset *validation, const Sample **chosen) {
    int *labelled = NULL, count = 0;
    for (int i = 0; i < validation->count; i++)
        if (validation->dataset->samples[validation->indices[i]].label_count)
            APPEND(labelled, count, validation->indices[i]);
    int wanted = LESSER(count, HEATMAPS);
    for (int i = 0; i < wanted; i++)
        chosen[i] = &validation->dataset->samples[labelled[(2 * i + 1) * count / (2 * wanted)]];
    free(labelled);
    return wanted;
}

static bool add_heatmaps(Report *report, Error *error) {
    const Workshop *workshop = &report->run->workshop;
    const Variant *pair[2] = {&report->slimming->variants[VARIANT_DENSE], &report->slimming->variants[VARIANT_PRUNED]};
    DetectorOptions options = detector_defaults(report->run->recipe.size, workshop->precision);
    page_text(&report->page, "h2", "Grad-CAM");
    page_text(&report->page, "p",
              "Where the evidence lies for the detections that score above %g, before and after pruning.",
              options.settings.confidence);
    fputs("<div class=\"pairs\">\n", report->page.stream);
    char *folder = path_join(report->run->folder, "gradcam");
    bool ok = folder_create(folder, error);
    free(folder);
    Explainer *explainers[2] = {0};
    for (int side = 0; ok && side < 2; side++) {
        explainers[side] = explainer_create(workshop->device, pair[side]->model, &options, NULL, error);
        ok = explainers[side] != NULL;
    }
    const Sample *samples[HEATMAPS];
    int count = choose_samples(&workshop->validation, samples);
    for (int i = 0; i < count; i++)
        for (int side = 0; ok && side < 2; side++)
            ok = add_heatmap(report, explainers[side], pair[side], samples[i], i + 1, error);
    for (int side = 0; side < 2; side++)
        if (explainers[side])
            explainer_free(explainers[side]);
    fputs("</div>\n", report->page.stream);
    return ok;
}

bool report_write(const Run *run, const Slimming *slimming, Error *error) {
    Report report = {.run = run, .slimming = slimming};
    if (!page_open(&report.page, "Before and after pruning", error))
        return false;
    add_summary(&report);
    bool ok = add_training(&report, error) && add_heatmaps(&report, error);
    char *recipe = recipe_print(&run->recipe);
    page_text(&report.page, "h2", "Recipe");
    page_text(&report.page, "pre", "%s", recipe);
    free(recipe);
    return page_close(&report.page, ok ? slimming->report_path : NULL, error) && ok;
}
