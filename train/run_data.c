#include "train/run_data.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <glib.h>
#include <jansson.h>
#include <string.h>
#include <zlib.h>

static bool is_default(const DatasetOptions *options) {
    return !options->skip_bad && options->labelled_on == LABELLED_ON_AUTO;
}

static unsigned sign_samples(const Dataset *dataset) {
    uLong signature = 0;
    for (int i = 0; i < dataset->sample_count; i++) {
        const Sample *sample = &dataset->samples[i];
        if (sample->split == SPLIT_TEST)
            continue;
        signature = crc32_z(signature, (const Bytef *)sample->name, strlen(sample->name) + 1);
        for (int j = 0; j < sample->label_count; j++)
            signature = crc32_z(signature, (const Bytef *)&sample->labels[j].box, sizeof(Box));
    }
    return (unsigned)signature;
}

static bool read_record(const char *path, RunReading *recorded, Error *error) {
    json_t *record = json_load_file(path, 0, NULL);
    int skip_bad = 0, frame = 0;
    const char *name = "";
    json_int_t signature = 0;
    bool ok =
        json_unpack(record, "{sbsssI}", "skip_bad", &skip_bad, "labelled_on", &name, "signature", &signature) == 0;
    while (ok && frame < LABELLED_ON_COUNT && strcmp(labelled_on_names[frame], name) != 0)
        frame++;
    json_decref(record);
    if (!ok || frame == LABELLED_ON_COUNT)
        return FAIL(error, "%s: is damaged; 'espalier finetune' can start a new run from the checkpoint", path);
    *recorded = (RunReading){{.skip_bad = skip_bad, .labelled_on = (LabelledOn)frame}, (unsigned)signature};
    return true;
}

static bool restore(const char *folder, RunReading *reading, Error *error) {
    char *path = path_join(folder, READING_FILE);
    RunReading recorded = {0};
    bool ok = !file_exists(path) || read_record(path, &recorded, error);
    free(path);
    if (!ok)
        return false;
    DatasetOptions *options = &reading->options;
    if (options->skip_bad && !recorded.options.skip_bad)
        return FAIL(error,
                    "%s: the run began without --skip-bad; restore the refused files and resume without it, or start "
                    "a new run from its checkpoint with 'espalier finetune --skip-bad'",
                    folder);
    if (options->labelled_on != LABELLED_ON_AUTO && options->labelled_on != recorded.options.labelled_on)
        return FAIL(error, "%s: the run began with --labelled-on %s; resume it without that change", folder,
                    labelled_on_names[recorded.options.labelled_on]);
    options->skip_bad = recorded.options.skip_bad;
    options->labelled_on = recorded.options.labelled_on;
    reading->signature = recorded.signature;
    return true;
}

Dataset *run_data_open(const RunRequest *request, RunReading *reading, Error *error) {
    reading->options = request->reading;
    reading->options.decode_images = reading->options.promptly = true;
    if (request->resume && !restore(request->folder, reading, error))
        return NULL;
    Dataset *dataset = dataset_open(request->data, &reading->options, error);
    if (!dataset || is_default(&reading->options))
        return dataset;
    unsigned signature = sign_samples(dataset);
    if (request->resume && signature != reading->signature) {
        dataset_free(dataset);
        return FAIL_NULL(error,
                         "%s: now gives other images or boxes than when the run in %s began, as when a skipped file is "
                         "repaired or another is damaged; 'espalier finetune' can start a new run from its checkpoint",
                         request->data, request->folder);
    }
    reading->signature = signature;
    return dataset;
}

static bool write_skipped(const Run *run, const Problems *skipped, Error *error) {
    GString *text = g_string_new(NULL);
    for (int i = 0; i < skipped->count; i++)
        g_string_append_printf(text, "%s\n", skipped->items[i].text);
    bool ok = run_write_text(run, SKIPPED_FILE, text->str, error);
    g_string_free(text, TRUE);
    return ok;
}

bool run_data_record(const Run *run, Error *error) {
    const DatasetOptions *options = &run->reading.options;
    if (is_default(options))
        return true;
    char *text = text_format("{\"skip_bad\": %s, \"labelled_on\": \"%s\", \"signature\": %u}\n",
                             options->skip_bad ? "true" : "false", labelled_on_names[options->labelled_on],
                             run->reading.signature);
    bool ok = run_write_text(run, READING_FILE, text, error) &&
              (!options->skip_bad || !options->skipped || write_skipped(run, options->skipped, error));
    free(text);
    return ok;
}
