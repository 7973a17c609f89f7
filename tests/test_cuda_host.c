// The CUDA back end's own source, on the card that tests/cuda/ plays. An argument picks cases of the op table, as in
// `build/tests/test_cuda_host batchnorm:`, and leaves the other tests out.
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "jobs/selftest/selftest.h"
#include "tests/cuda/shim.h"
#include "tests/support/engines.h"
#include "tests/support/gang.h"
#include "tests/support/scratch.h"
#include "tests/support/small_model.h"

#include <stdio.h>
#include <string.h>

enum { MEGABYTE = 1 << 20 };

static const char *filter;

// The tuner's cache is in the scratch folder named `cache`.
static Device *open_card(int capability, int processors, const char *cache) {
    setenv("XDG_CACHE_HOME", scratch_path(cache), 1);
    shim = (Shim){.capability = capability, .processors = processors, .memory = 192 * MEGABYTE};
    Error error;
    Device *card = cuda_open(NULL, &error);
    require(card != NULL, &error);
    return card;
}

static void close_card(Device *card) {
    card->close(card);
    assert_int_equal(shim.allocated_bytes, 0);
    assert_int_equal(cudaGetLastError(), cudaSuccess);
}

static void check_selftest(Type precision, int capability, int processors) {
    Device *card = open_card(capability, processors, "selftest");
    assert_true(card->supports(card, precision));
    Tally tally = selftest_run(&(KernelTest){card, precision, card->channel_multiple, filter}, NULL, NULL);
    print_message("%s: %d passed, %d failed\n", type_name(precision), tally.passed, tally.failed);
    close_card(card);
    assert_true(tally.passed > 0);
    assert_int_equal(tally.failed, 0);
}

// With few processors, each thread has many rows, as it has with real tensors.
static void selftest_in_f32(void **state) {
    (void)state;
    check_selftest(TYPE_F32, 86, 2);
}

static void selftest_in_bf16(void **state) {
    (void)state;
    check_selftest(TYPE_BF16, 90, 1);
}

static void selftest_in_f16(void **state) {
    (void)state;
    check_selftest(TYPE_F16, 75, 3);
}

static void check_options_against_cpu(Device *card, const Model *model, EngineOptions options) {
    Error error;
    Device *cpu = cpu_open(1, NULL, &error);
    assert_non_null(cpu);
    Readings actual = {0}, expected = {0};
    require(readings_take(card, model, &options, &actual, &error) &&
                readings_take(cpu, model, &options, &expected, &error) &&
                readings_agree(&actual, &expected, 2e-4, &error),
            &error);
    readings_free(&actual);
    readings_free(&expected);
    cpu->close(cpu);
}

static void check_against_cpu(Device *card, const Model *model, Purpose purpose, bool long_running) {
    EngineOptions options = selftest_options(purpose, TYPE_F32);
    options.long_running = long_running;
    check_options_against_cpu(card, model, options);
}

static void a_student_learns_from_its_teacher_as_on_the_cpu(void **state) {
    (void)state;
    Device *card = open_card(90, 2, "selftest");
    Model *student = pruned_model(), *teacher = model_copy(student);
    for (size_t i = 0; i < teacher->graph.value_count; i++)
        teacher->values[i] *= 0.5f;
    EngineOptions options = selftest_options(PURPOSE_TRAIN, TYPE_F32);
    options.teacher = teacher;
    options.distill = (DistillSettings){1, 2, 3};
    check_options_against_cpu(card, student, options);
    model_free(student);
    model_free(teacher);
    close_card(card);
}

// Without a lag, the plan reuses a weight gradient's inputs at once, so the main stream must often wait for it.
static void a_pruned_model_trains_and_detects_as_on_the_cpu(void **state) {
    (void)state;
    Device *card = open_card(90, 2, "selftest");
    Model *model = pruned_model();
    check_against_cpu(card, model, PURPOSE_DETECT, false);
    check_against_cpu(card, model, PURPOSE_TRAIN, false);
    card->weight_gradient_lag = 0;
    freeze_layer(model, "down4");
    check_against_cpu(card, model, PURPOSE_TRAIN, false);
    model_free(model);
    close_card(card);
}

static Device *open_own_card(Team *team, Error *error) {
    shim = (Shim){.cards = 2, .capability = 90, .processors = 1, .memory = 192 * MEGABYTE};
    Device *card = cuda_open(team, error);
    assert_int_equal(shim.chosen_card, team ? team->rank : 0);
    return card;
}

static void two_cards_train_as_one(void **state) {
    (void)state;
    setenv("XDG_CACHE_HOME", scratch_path("team"), 1);
    Model *student = model_of_text(small_cfg, 2, 1), *teacher = model_of_text(small_cfg, 2, 2);
    selftest_scramble(teacher);
    gang_check_training(2, 3, student, teacher, open_own_card);
    model_free(student);
    model_free(teacher);
}

static bool is_refused_one_card(Team *team, void *argument, Error *error) {
    (void)argument;
    shim = (Shim){.cards = 1, .capability = 90, .processors = 1, .memory = 192 * MEGABYTE};
    return !cuda_open(team, error) && strstr(error->message, "start one process a card");
}

static void two_processes_may_not_share_a_card(void **state) {
    (void)state;
    gang_run(2, is_refused_one_card, NULL);
    assert_int_equal(shim.allocated_bytes, 0);
}

enum { PICTURES = 44, BATCH = 3, CROP = 8, CROP_BYTES = CROP * CROP * 3 };

typedef struct {
    Device *card;
    Random random;
    uint8_t *noise; // each picture starts at a place of its own in it
    uint64_t first_key;
} Gallery;

// About 3 MB each, and no two of one size.
static Image picture(const Gallery *gallery, int index) {
    return (Image){1000 + index, 1100 - 5 * index, gallery->noise + 101 * index};
}

// Crops the first, the last or some other pixels of pictures `first` to `end`, in turn or at random, and checks them.
// Nothing is read until the end, so that the streams are free to run out of step. Returns the pictures uploaded.
static int show(Gallery *gallery, int first, int end, int batches, bool at_random) {
    Device *card = gallery->card;
    size_t size = (size_t)batches * BATCH * CROP_BYTES, uploaded = shim.uploaded_bytes;
    Error error;
    uint8_t *expected = allocate(size, 1), *actual = allocate(size, 1), *crops = card->allocate(card, size, &error);
    require(crops != NULL, &error);
    Composition compositions[BATCH];
    for (int i = 0; i < batches * BATCH; i++) {
        int index = first + (at_random ? random_below(&gallery->random, end - first) : i % (end - first));
        Image image = picture(gallery, index);
        int part = random_below(&gallery->random, 3);
        int left = part * (image.width - CROP) / 2, top = part * (image.height - CROP) / 2;
        compositions[i % BATCH] =
            composition_of_image(image, index == 30 ? 0 : gallery->first_key + index, -left, -top);
        for (int row = 0; row < CROP; row++)
            memcpy(expected + i * CROP_BYTES + row * CROP * 3, image.pixels + 3 * ((top + row) * image.width + left),
                   CROP * 3);
        if (i % BATCH < BATCH - 1)
            continue;
        View pixels = {crops + i / BATCH * BATCH * CROP_BYTES, {BATCH, CROP, CROP, 3}, 3, TYPE_U8};
        require(card->compose(card, compositions, pixels, &error), &error);
    }
    require(card->download(card, actual, crops, size, &error), &error);
    assert_memory_equal(actual, expected, size);
    card->release(card, crops);
    free(expected);
    free(actual);
    return (int)((shim.uploaded_bytes - uploaded) / (2.7 * MEGABYTE));
}

// The ring starts with room for 20 pictures, and can grow to hold 30.
static void pictures_stay_right_as_the_ring_grows_and_wraps(void **state) {
    (void)state;
    Gallery gallery = {open_card(90, 2, "pictures"), random_stream(1, 0), allocate(4 * MEGABYTE, 1),
                       tile_keys_reserve(PICTURES)};
    for (int i = 0; i < 4 * MEGABYTE; i++)
        gallery.noise[i] = (uint8_t)random_bits(&gallery.random);
    assert_int_equal(show(&gallery, 0, 3, 2, false), 3);
    size_t at_first = shim.allocated_bytes;
    assert_int_equal(show(&gallery, 0, 3, 8, true), 0);

    show(&gallery, 0, 21, 14, false);
    assert_true(shim.allocated_bytes > at_first + 20 * MEGABYTE);
    assert_int_equal(show(&gallery, 0, 21, 7, false), 0);

    assert_true(show(&gallery, 0, PICTURES, 300, true) > 10 * 30);
    assert_true(shim.allocated_bytes < shim.memory * 0.6);

    // The ring makes way for an engine, and starts again.
    Device *card = gallery.card;
    size_t wanted = shim.memory - shim.allocated_bytes + 10 * MEGABYTE;
    assert_true(card->free_bytes(card) >= wanted);
    void *arena = card->allocate(card, wanted, &(Error){0});
    assert_non_null(arena);
    assert_int_equal(show(&gallery, 0, 3, 2, false), 3);
    show(&gallery, 0, PICTURES, 30, true);
    card->release(card, arena);
    free(gallery.noise);
    close_card(gallery.card);
}

// Runs a convolution, then a head, on a fresh card. Returns how many of the two were timed.
static int count_searches(bool long_running) {
    Model *model = model_of_text("[net]\nsize=32\n[conv]\nname=only\nfilters=8\nsize=3\nstride=2\n"
                                 "[yolo]\nname=detect\nfrom=only\nanchors=4,5\n",
                                 1, 1);
    Device *card = open_card(90, 2, "tuner");
    check_against_cpu(card, model, PURPOSE_HEADS, long_running);
    close_card(card);
    model_free(model);
    return shim.searches;
}

static const char cache_name[] = "tuner/espalier/host-shim-plain.txt";

static char *read_cache(void) {
    Error error;
    char *text = file_read_text(scratch_path(cache_name), MEGABYTE, &error);
    require(text != NULL, &error);
    return text;
}

static void the_fastest_methods_are_found_once(void **state) {
    (void)state;
    assert_int_equal(count_searches(false), 0);
    assert_false(file_exists(scratch_path(cache_name)));
    assert_int_equal(count_searches(true), 2);
    char *cache = read_cache();
    assert_contains(cache, " 1 1\n");
    assert_contains(cache, ",k1,s1,p0 0 0\n");
    free(cache);
    assert_int_equal(count_searches(true), 0);
}

static void a_damaged_cache_costs_only_a_search(void **state) {
    (void)state;
    count_searches(true);
    char *cache = read_cache();
    int key_length = (int)strcspn(cache, " ");
    static const char *const endings[] = {"",      " ",      " 1",       " 1 ",    " 1 999", " 7 0",        " -1 0",
                                          " 1 -1", " 1 nan", " 1 1e300", " 1 1 1", " 0 0",   "\xFF\xFE 1 1"};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        char *damaged = text_format("\n\n%300s\n%.*s%s", "x", key_length, cache, endings[i]);
        scratch_text(cache_name, damaged);
        assert_int_equal(count_searches(true), 2);
        assert_int_equal(count_searches(true), 0);
        free(damaged);
    }
    free(cache);
    assert_int_equal(remove(scratch_path(cache_name)), 0);
    assert_true(folder_create(scratch_path(cache_name), &(Error){0}));
    assert_int_equal(count_searches(true), 2);
}

static void an_old_or_full_card_is_refused(void **state) {
    (void)state;
    Error error;
    Device *card = open_card(75, 2, "refusals");
    assert_int_equal(card->precision, TYPE_F16);
    assert_int_equal(card->inference_batch, 1);
    assert_false(card->supports(card, TYPE_BF16));
    assert_null(card->allocate(card, 200 * MEGABYTE, &error));
    assert_contains(error.message, "cannot give 200 MB");
    close_card(card);

    shim.capability = 70;
    assert_null(cuda_open(NULL, &error));
    assert_contains(error.message, "older than Turing");
}

int main(int argument_count, char **arguments) {
    filter = argument_count > 1 ? arguments[1] : NULL;
    if (filter)
        cmocka_set_test_filter("selftest_*");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selftest_in_f32),
        cmocka_unit_test(selftest_in_bf16),
        cmocka_unit_test(selftest_in_f16),
        cmocka_unit_test(a_pruned_model_trains_and_detects_as_on_the_cpu),
        cmocka_unit_test(a_student_learns_from_its_teacher_as_on_the_cpu),
        cmocka_unit_test(two_cards_train_as_one),
        cmocka_unit_test(two_processes_may_not_share_a_card),
        cmocka_unit_test(pictures_stay_right_as_the_ring_grows_and_wraps),
        cmocka_unit_test(the_fastest_methods_are_found_once),
        cmocka_unit_test(a_damaged_cache_costs_only_a_search),
        cmocka_unit_test(an_old_or_full_card_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
