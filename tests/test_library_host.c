// The library as a guest in a robot's program: its allocations, its threads, and the settings that it finds.
#include "base/memory.h"
#include "tests/support/library_frames.h"
#include "tests/support/scratch.h"

#include <fenv.h>
#include <locale.h>
#include <malloc.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

// Counts every allocation in the process, by any library on any thread.
static atomic_long allocations;

#ifdef __SANITIZE_ADDRESS__
void note_allocation(const volatile void *block, size_t size) __asm__("__sanitizer_malloc_hook");
size_t bytes_in_use(void) __asm__("__sanitizer_get_current_allocated_bytes");
void excuse_leaks(void) __asm__("__lsan_disable");
void report_leaks(void) __asm__("__lsan_enable");

__attribute__((visibility("default"))) void note_allocation(const volatile void *block, size_t size) {
    (void)block, (void)size;
    allocations++;
}
#else
#define COUNTED(name, glibc, parameters, arguments)                                                                    \
    void *glibc_##name parameters __asm__("__libc_" #glibc);                                                           \
    __attribute__((visibility("default"))) void *counted_##name parameters __asm__(#name);                             \
    void *counted_##name parameters {                                                                                  \
        allocations++;                                                                                                 \
        return glibc_##name arguments;                                                                                 \
    }
COUNTED(malloc, malloc, (size_t size), (size))
COUNTED(calloc, calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, realloc, (void *block, size_t size), (block, size))
COUNTED(memalign, memalign, (size_t alignment, size_t size), (alignment, size))
COUNTED(aligned_alloc, memalign, (size_t alignment, size_t size), (alignment, size))

__attribute__((visibility("default"))) int counted_posix(void **block, size_t alignment,
                                                         size_t size) __asm__("posix_memalign");
int counted_posix(void **block, size_t alignment, size_t size) {
    *block = counted_memalign(alignment, size);
    return !*block;
}

static size_t bytes_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void excuse_leaks(void) {}
static void report_leaks(void) {}
#endif

// The linker sends the static library's allocations here first. The one that brings this to zero fails.
static long until_failure;

#define FALLIBLE(name, parameters, arguments)                                                                          \
    void *real_##name parameters __asm__("__real_" #name);                                                             \
    void *fallible_##name parameters __asm__("__wrap_" #name);                                                         \
    void *fallible_##name parameters {                                                                                 \
        return until_failure > 0 && --until_failure == 0 ? NULL : real_##name arguments;                               \
    }
FALLIBLE(malloc, (size_t size), (size))
FALLIBLE(calloc, (size_t count, size_t size), (count, size))
FALLIBLE(reallocarray, (void *block, size_t count, size_t size), (block, count, size))

enum { WIDTH = 160, HEIGHT = 120, PIXELS = WIDTH * HEIGHT };

static const Detection spot = {{40, 0, 60, 20}, 1, SPOT_RED};
static float heat[PIXELS];

static void use_everything(espalier_detector *detector, const espalier_image *frame, double time) {
    static uint16_t distances[PIXELS];
    memset(distances, 5, sizeof distances);
    espalier_depth depth = {distances, frame->width, frame->height, 0, 0.001F};
    const espalier_detections *found;
    const espalier_route *route;
    espalier_pick pick;
    assert_ok(espalier_find_route(detector, frame, time, &route));
    assert_ok(espalier_detect(detector, frame, &found));
    for (int i = 0; i < found->count; i += 10)
        assert_ok(espalier_locate(found, i, &depth, &(espalier_intrinsics){99, 99, 50, 50}, &pick));
    assert_ok(espalier_gradcam(detector, frame, NULL, heat, PIXELS));
}

// The first two frames are blank, so with the spots model nothing is found or explained until the count has begun.
static void assert_no_allocations(const char *path, espalier_options options, const char *trunks) {
    espalier_image frames[] = {spots_frame(WIDTH, HEIGHT, NULL, 0), spots_frame(30, 64, NULL, 0),
                               spots_frame(WIDTH, HEIGHT, &spot, 1), noise_frame(30, 64, 1)};
    espalier_detector *detector;
    espalier_route_options routing;
    espalier_default_route_options(&routing, sizeof routing);
    routing.trunks = trunks;
    routing.blind = 1;
    routing.trunk_confidence = options.confidence;
    long before = allocations;
    assert_ok(espalier_open(path, &options, &detector));
    assert_true(allocations > before + 20);
    assert_ok(espalier_start_route(detector, &routing));
    for (int i = 0; i < 2 + COUNT_OF(frames); i++) {
        before = allocations;
        use_everything(detector, &frames[(i < 2 ? i : i - 2)], i * 0.1);
        if (i >= 2)
            assert_int_equal(allocations - before, 0);
    }
    espalier_close(detector);
    for (int i = 0; i < COUNT_OF(frames); i++)
        free((void *)frames[i].pixels);
}

static void frames_of_known_sizes_allocate_nothing(void **state) {
    (void)state;
    espalier_options floats = cpu_options(1, 0);
    floats.precision = ESPALIER_PRECISION_F32;
    assert_no_allocations(narrow_file("cfg/orchard.cfg"), floats, NULL);
    assert_no_allocations(narrow_file("cfg/zanthoxylum.cfg"), cpu_options(2, 0), NULL);
    assert_no_allocations(spots_file(true), cpu_options(1, 0.25F), "red");
    setenv("ESPALIER_CONVOLUTION", "openblas", true); // as on Arm
    for (int threads = 1; threads <= 2; threads++)
        assert_no_allocations(spots_file(false), cpu_options(threads, 0.25F), "red");
    unsetenv("ESPALIER_CONVOLUTION");
}

// Whichever call meets the failure must say so, and then work at the second attempt.
#define TWICE_IF_NEED_BE(call)                                                                                         \
    do {                                                                                                               \
        bool armed = until_failure > 0;                                                                                \
        espalier_status status = (call);                                                                               \
        assert_int_equal(status, armed && !until_failure ? ESPALIER_ERROR_MEMORY : ESPALIER_OK);                       \
        if (status) {                                                                                                  \
            assert_contains(espalier_error(), "out of memory");                                                        \
            assert_ok(call);                                                                                           \
        }                                                                                                              \
    } while (0)

static void any_allocation_may_fail(void **state) {
    (void)state;
    const char *path = spots_file(true);
    espalier_options options = cpu_options(2, 0.25F);
    espalier_image frame = spots_frame(WIDTH, HEIGHT, &spot, 1);
    size_t before = bytes_in_use();
    long failing = 1;
    excuse_leaks(); // Jansson's copy of the header may be lost; the bound below leaves room for no more
    for (until_failure = 0; !until_failure; failing++) {
        espalier_detector *detector;
        const espalier_detections *found;
        until_failure = failing;
        TWICE_IF_NEED_BE(espalier_open(path, &options, &detector));
        TWICE_IF_NEED_BE(espalier_detect(detector, &frame, &found));
        TWICE_IF_NEED_BE(espalier_gradcam(detector, &frame, NULL, heat, PIXELS));
        assert_true(found->count == 1 && found->items->left == spot.box.left && heat[10 * WIDTH + 50] > 0.9F);
        espalier_close(detector);
    }
    until_failure = 0;
    report_leaks();
    assert_true(failing > 100);
    assert_true(bytes_in_use() < before + failing * 4096);
    free((void *)frame.pixels);
}

typedef struct {
    const char *path;
    espalier_options options;
    espalier_image frame;
    espalier_detection best[8];
    bool steady;
} Camera;

static void *watch(void *argument) {
    Camera *camera = argument;
    espalier_detector *detector;
    camera->steady = !espalier_open(camera->path, &camera->options, &detector);
    for (int i = 0; camera->steady && i < 10; i++) {
        const espalier_detections *found;
        camera->steady = !espalier_detect(detector, &camera->frame, &found) && found->count >= COUNT_OF(camera->best);
        for (int j = 0; camera->steady && j < COUNT_OF(camera->best); j++) {
            if (camera->best[j].score == 0)
                camera->best[j] = found->items[j];
            camera->steady =
                camera->best[j].score == found->items[j].score && camera->best[j].left == found->items[j].left;
        }
    }
    espalier_close(detector);
    return NULL;
}

static void detectors_in_threads_answer_as_they_do_alone(void **state) {
    (void)state;
    Camera cameras[3];
    pthread_t threads[COUNT_OF(cameras)];
    const char *path = narrow_file("cfg/yolov5s.cfg");
    for (int i = 0; i < COUNT_OF(cameras); i++) {
        cameras[i] =
            (Camera){.path = path, .options = cpu_options(1 + i % 2, 0), .frame = noise_frame(99, 40 + 30 * i, i)};
        watch(&cameras[i]);
    }
    for (int i = 0; i < COUNT_OF(cameras); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, watch, &cameras[i]), 0);
    for (int i = 0; i < COUNT_OF(cameras); i++) {
        pthread_join(threads[i], NULL);
        assert_true(cameras[i].steady);
        free((void *)cameras[i].frame.pixels);
    }
}

// Built here, since few machines have such a locale installed. localedef complains of the parts that it lacks.
static void use_decimal_commas(void) {
    const char *letters = scratch_text("letters", "<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n"
                                                  "<U0000>..<U007F> /x00\nEND CHARMAP\n");
    const char *source = scratch_text("source", "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\n"
                                                "END LC_NUMERIC\n");
    RUN_COMMAND("localedef", "-c", "-f", letters, "-i", source, scratch_path("commas"));
    setenv("LOCPATH", scratch_path(""), true);
    assert_non_null(setlocale(LC_NUMERIC, "commas"));
}

static void the_hosts_settings_neither_matter_nor_change(void **state) {
    (void)state;
    Camera camera = {
        .path = narrow_file("cfg/yolov5s.cfg"), .options = cpu_options(2, 0), .frame = noise_frame(99, 70, 1)};
    watch(&camera);
    use_decimal_commas();
    omp_set_num_threads(5);
    omp_set_dynamic(0);
#pragma omp parallel num_threads(2)
    fesetround(omp_get_thread_num() ? FE_DOWNWARD : FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
    int traps = fegetexcept(), roundings[2];

    watch(&camera);

    assert_true(fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT));
#pragma omp parallel num_threads(2)
    {
        roundings[omp_get_thread_num()] = fegetround();
        fesetenv(FE_DFL_ENV);
    }
    assert_true(camera.steady && roundings[0] == FE_UPWARD && roundings[1] == FE_DOWNWARD);
    assert_int_equal(omp_get_max_threads(), 5);
    char half[8];
    snprintf(half, sizeof half, "%.1f", 0.5);
    assert_string_equal(half, "0,5");
    setlocale(LC_NUMERIC, "C");
    free((void *)camera.frame.pixels);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(frames_of_known_sizes_allocate_nothing),
                                       cmocka_unit_test(any_allocation_may_fail),
                                       cmocka_unit_test(detectors_in_threads_answer_as_they_do_alone),
                                       cmocka_unit_test(the_hosts_settings_neither_matter_nor_change)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
