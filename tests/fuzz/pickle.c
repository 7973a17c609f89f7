// A pickle, and then the YOLOv5 file that has it as its data.pkl beside a small model's storages.
#include "nn/formats/pickle.h"
#include "base/memory.h"
#include "nn/formats/yolov5_file.h"
#include "tests/fuzz/harness.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"
#include "tests/support/yolov5_network.h"

#include <zip.h>

#define ENTRY "best/data.pkl"

static const char *path;

static void seed_entry(void) {
    static char bytes[1 << 16];
    zip_t *zip = zip_open(path, ZIP_RDONLY, NULL);
    zip_file_t *entry = zip_fopen(zip, ENTRY, 0);
    seed_bytes(bytes, (size_t)zip_fread(entry, bytes, sizeof bytes));
    zip_fclose(entry);
    zip_discard(zip);
}

void fuzz_prepare(void) {
    static const char cfg[] = "[net]\n[conv]\nname=stem\nfilters=8\nsize=6\nstride=2\npad=2\n"
                              "[sppf]\nname=pool2\nfilters=8\n[yolo]\nname=detect\nanchors=3,5\n",
                      yaml[] = "{'nc': 2, 'depth_multiple': 1.0, 'width_multiple': 1.0, 'backbone': [[-1, 1, 'Conv', "
                               "[8, 6, 2, 2]], [-1, 1, 'SPPF', [8, 5]]], 'head': [[[1], 1, 'Detect', ['nc']]]}",
                      memos[] = "\x80\4}\x94(\x8c\1a\x94]q\2(K\7M,\1\x8a\1\xff\x88"
                                "e\x8c\1bh\1\x8c\1m\x8c\1n\x93)R\x86u.";
    path = scratch_path("best.pt");
    Model *model = model_of_text(cfg, 2, 1);
    json_t *root = json_pack("{so sn s{si}}", "model", network_of(model, yaml, TYPE_F32, 1), "ema", "opt", "imgsz", 64);
    torch_save(root, path);
    model_free(model);
    Error error;
    model = yolov5_read(path, &error);
    expect(model, error.message);
    model_free(model);
    seed_entry();
    seed_text(memos);
    // Its layers do not fit the storages, but they are described and built before that shows.
    change(root, "model/yaml/backbone",
           parse("[[-1, 1, 'Focus', [8, 3]], [-1, 2, 'C3', [8, false]], [-1, 1, 'BottleneckCSP', [8]], [-1, 1, 'Conv', "
                 "[8, 3, 2]], [-1, 1, 'SPP', [8, [5, 9, 13]]], [-1, 1, 'nn.Upsample', ['None', 2, 'nearest']], "
                 "[[-1, 1], 1, 'Concat', [1]]]"));
    json_t *modules =
        child(child(child(child(root, "model", NULL), "_modules", NULL), "model", NULL), "_modules", NULL);
    for (char name[] = "3"; *name < '8'; name[0]++)
        json_object_set_new(modules, name, *name == '7' ? json_deep_copy(child(modules, "2", NULL)) : json_object());
    torch_save(root, path);
    seed_entry();
    json_decref(root);
}

void fuzz_one(const char *bytes, size_t size) {
    Pickle pickle;
    Error error = {""};
    char *exact = duplicate(bytes, size, 1); // so that reading one byte too many shows
    bool parsed = pickle_parse(&pickle, exact, size, &error);
    expect(parsed ? pickle.root != NULL : *error.message != 0, "a pickle gives a value or a message");
    bool promising = parsed && (pickled_get(pickle.root, "model") || pickled_get(pickle.root, "ema") ||
                                pickled_get(pickle.root, "_modules"));
    pickle_free(&pickle);
    free(exact);
    if (!promising)
        return;
    zip_put(path, ENTRY, bytes, size);
    model_free(yolov5_read(path, &error));
}
