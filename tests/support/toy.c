#include "tests/support/toy.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/codec.h"
#include "tests/support/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static Error error;

const char *toy_cfg(void) {
    return scratch_text("toy.cfg", "[net]\nsize=64\n"
                                   "[conv]\nname=stem\nfilters=8\nsize=6\nstride=2\npad=2\n"
                                   "[conv]\nname=down4\nfilters=16\nsize=3\nstride=2\n"
                                   "[conv]\nname=down8\nfilters=16\nsize=3\nstride=2\n"
                                   "[c3]\nname=stage8\nfilters=32\n"
                                   "[conv]\nname=down16\nfilters=32\nsize=3\nstride=2\n"
                                   "[sppf]\nname=pool16\nfilters=32\nsize=3\n"
                                   "[yolo]\nname=detect\nfrom=stage8,pool16\nanchors=14,14, 24,24\n");
}

static void put_square(int number) {
    Random random = random_stream(7, (uint64_t)number);
    int side = 14 + random_below(&random, 12), class_index = number % 2;
    int left = random_below(&random, TOY_SIZE - side), top = random_below(&random, TOY_SIZE - side);
    Image image;
    assert_true(image_create(&image, TOY_SIZE, TOY_SIZE, &error));
    for (int i = 0; i < TOY_SIZE * TOY_SIZE * 3; i++) {
        int x = i / 3 % TOY_SIZE - left, y = i / 3 / TOY_SIZE - top;
        bool inside = x >= 0 && x < side && y >= 0 && y < side;
        image.pixels[i] = (uint8_t)(!inside ? 90 + random_below(&random, 40) : i % 3 == class_index ? 240 : 20);
    }
    char name[64], line[128];
    snprintf(name, sizeof name, "toy/%02d.png", number);
    assert_true(image_write(scratch_path(name), &image, &error));
    free(image.pixels);
    double share = (double)side / TOY_SIZE;
    snprintf(name, sizeof name, "toy/%02d.txt", number);
    snprintf(line, sizeof line, "%d %f %f %f %f\n", class_index, (double)left / TOY_SIZE + share / 2,
             (double)top / TOY_SIZE + share / 2, share, share);
    scratch_text(name, line);
}

const char *toy_data(void) {
    const char *folder = scratch_path("toy");
    if (folder_exists(folder))
        return folder;
    assert_true(folder_create(folder, &error));
    scratch_text("toy/classes.txt", "red\n<script>green\n");
    for (int number = 0; number < TOY_IMAGES; number++)
        put_square(number);
    return folder;
}

RunRequest toy_request(const char *folder, const char *const *outputs) {
    RunRequest request = {.cfg = toy_cfg(),
                          .data = toy_data(),
                          .folder = scratch_path(folder),
                          .recipe = recipe_defaults(),
                          .outputs = outputs};
    request.recipe.epochs = 4;
    request.recipe.batch = 8;
    request.recipe.nominal_batch = 16;
    request.recipe.warmup_batches = 0;
    request.recipe.warmup_epochs = 1;
    request.recipe.anchors = ANCHORS_KEEP;
    return request;
}

static int steps_left;
static bool (*real_upload)(Device *, void *, const void *, size_t, Error *);

static bool failing_upload(Device *device, void *target, const void *source, size_t size, Error *failure) {
    if (size == sizeof(StepSettings) && steps_left-- == 0)
        return FAIL(failure, "power cut");
    return real_upload(device, target, source, size, failure);
}

void toy_open(Run *run, const RunRequest *request, int steps) {
    Device *device = cpu_open(1, NULL, &error);
    assert_non_null(device);
    steps_left = steps;
    real_upload = device->upload;
    device->upload = failing_upload;
    *run = (Run){.workshop = {.device = device, .precision = TYPE_F32, .threads = 1, .cache_bytes = 16 << 20}};
    if (!run_open(run, request, &error))
        fail_msg("%s", error.message);
}

void toy_close(Run *run) {
    Device *device = run->workshop.device;
    run_close(run);
    device->close(device);
}

bool same_bytes(const char *first_folder, const char *second_folder, const char *name) {
    const char *folders[] = {first_folder, second_folder};
    void *bytes[2];
    size_t sizes[2];
    for (int i = 0; i < 2; i++) {
        char *path = path_join(scratch_path(folders[i]), name);
        bytes[i] = file_read(path, 64 << 20, &sizes[i], &error);
        free(path);
        assert_non_null(bytes[i]);
    }
    bool same = sizes[0] == sizes[1] && memcmp(bytes[0], bytes[1], sizes[0]) == 0;
    free(bytes[0]);
    free(bytes[1]);
    return same;
}
