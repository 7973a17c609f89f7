// The CPU as a Device: which instruction set and which convolutions it uses.
#include "nn/backend/cpu/convolution.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { MOST_SETS = 4 };

static const char *set_names[MOST_SETS + 1];
static const Kernels *set_kernels[MOST_SETS];
static int set_count;

static void offer(const char *name, const Kernels *kernels) {
    set_names[set_count] = name;
    set_kernels[set_count++] = kernels;
}

static void find_sets(void) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni"))
        offer("avx512bf16", &kernels_avx512bf16);
    if (avx512)
        offer("avx512", &kernels_avx512);
    if (avx2)
        offer("avx2", &kernels_avx2);
#endif
    offer("baseline", &kernels_baseline);
}

static bool has_tiles(void) {
#ifdef __x86_64__
    enum { AMX_BF16 = 1 << 22 };
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && d & AMX_BF16;
#else
    return false;
#endif
}

bool cpu_has_byte_dot(const Kernels *kernels) {
#ifdef __x86_64__
    enum { AVX_VNNI = 1 << 4 };
    unsigned a, b, c, d;
    if (kernels == &kernels_avx2)
        return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & AVX_VNNI;
    return __builtin_cpu_supports("avx512vnni");
#else
    (void)kernels;
    return false;
#endif
}

const char *const *cpu_instruction_sets(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_sets);
    return set_names;
}

static bool supports(const Device *device, Type precision) {
    (void)device;
    return precision == TYPE_F32 || precision == TYPE_BF16;
}

static bool takes_row_stride(OpKind kind) {
    (void)kind;
    return true;
}

static bool copy(Device *device, void *target, const void *source, size_t size, Error *error) {
    (void)device, (void)error;
    if (size)
        memcpy(target, source, size);
    return true;
}

static bool wait_for_nothing(Device *device, Error *error) {
    (void)device, (void)error;
    return true;
}

static bool compose(Device *device, const Composition *compositions, View pixels, Error *error) {
    (void)error;
    const Cpu *cpu = (const Cpu *)device;
    omp_set_num_threads(cpu->threads);
    cpu->kernels->compose(compositions, pixels);
    return true;
}

static void close_device(Device *device) {
    free(device);
}

// For measuring and testing one method.
static bool read_forced_method(const Kernels *kernels, const Method **forced, Error *error) {
    const char *name = getenv("ESPALIER_CONVOLUTION");
    if (!name || !*name)
        return true;
    const Method *methods[] = {kernels->direct, kernels->winograd, kernels->blas, dnnl_method()};
    for (int i = 0; i < COUNT_OF(methods); i++)
        if (methods[i] && strcasecmp(name, methods[i]->name) == 0) {
            *forced = methods[i];
            return true;
        }
    return FAIL(error, "ESPALIER_CONVOLUTION is \"%s\"; unset it, or use %sdirect, winograd or openblas", name,
                dnnl_method() ? "onednn, " : "");
}

// For measuring what an older processor would do. oneDNN reads its own variable when it is first used.
static const char *read_held_set(void) {
    const char *name = getenv("ESPALIER_INSTRUCTIONS");
    if (!name || !*name)
        return NULL;
    const char *limit = strcmp(name, "avx512bf16") == 0 ? "AVX512_CORE_BF16"
                        : strcmp(name, "avx512") == 0   ? "AVX512_CORE_VNNI"
                        : strcmp(name, "avx2") == 0     ? "AVX2"
                                                        : "SSE41";
    setenv("DNNL_MAX_CPU_ISA", limit, false);
    return name;
}

Device *cpu_open(int threads, const char *instruction_set, Error *error) {
    const char *const *names = cpu_instruction_sets();
    if (!instruction_set)
        instruction_set = read_held_set();
    int set = 0;
    while (instruction_set && names[set] && strcmp(names[set], instruction_set) != 0)
        set++;
    if (!names[set])
        return FAIL_NULL(error, "this processor has no instruction set \"%s\"; its best is %s", instruction_set,
                         names[0]);
    const Kernels *kernels = set_kernels[set];
    const Method *forced = NULL;
    if (!read_forced_method(kernels, &forced, error))
        return NULL;
    Cpu *cpu = NEW(Cpu, 1);
    *cpu = (Cpu){.kernels = kernels, .has_tiles = has_tiles()};
    // A set below the best stands in for a processor that has only that set.
    cpu->byte_dot = set == 0 && cpu_has_byte_dot(kernels);
    cpu->threads = threads > 0 ? threads : cpu_core_count();
    bool bf16 = strcmp(names[set], "avx512bf16") == 0 && forced != kernels->blas;
    cpu->device = (Device){.precision = bf16 ? TYPE_BF16 : TYPE_F32,
                           .channel_multiple = 4,
                           .inference_batch = 4,
                           .conv_activates = true,
                           .takes_integers = kernels != &kernels_baseline,
                           .largest_weight = cpu->byte_dot ? 127 : 63,
                           .supports = supports,
                           .takes_row_stride = takes_row_stride,
                           .free_bytes = cpu_free_bytes,
                           .measure_peaks = cpu_measure_peaks,
                           .allocate = cpu_allocate,
                           .release = cpu_release,
                           .upload = copy,
                           .download = copy,
                           .wait = wait_for_nothing,
                           .compose = compose,
                           .compile = cpu_compile,
                           .load_weights = cpu_load_weights,
                           .run = cpu_run,
                           .free_program = cpu_free_program,
                           .close = close_device};
    const char *method = convolution_choose_methods(cpu, forced)->name;
    snprintf(cpu->device.name, sizeof cpu->device.name, "CPU (%s, %s, %d thread%s)", names[set], method, cpu->threads,
             cpu->threads == 1 ? "" : "s");
    return &cpu->device;
}
