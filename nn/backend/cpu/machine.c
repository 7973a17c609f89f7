// The memory and the cores that this process may use.
#include "nn/backend/cpu/cpu.h"

#include <limits.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>

enum { ALIGNMENT = 256 };

static char *aligned_after(char *address, size_t alignment) {
    return address + (alignment - (uintptr_t)address % alignment);
}

// calloc leaves large blocks untouched, so they can still become huge pages. The block's start is kept in front.
void *cpu_allocate(Device *device, size_t size, Error *error) {
    (void)device;
    char *block = size < PTRDIFF_MAX - ALIGNMENT ? calloc(1, size + ALIGNMENT) : NULL;
    if (!block)
        return FAIL_NULL(error, "not enough memory for %.0f MB; use a smaller --batch or --size",
                         (double)size / (1 << 20));
    prefer_huge_pages(block, size);
    char **memory = (char **)aligned_after(block, ALIGNMENT);
    memory[-1] = block;
    return memory;
}

void cpu_release(Device *device, void *memory) {
    (void)device;
    if (memory)
        free(((char **)memory)[-1]);
}

// From the first line that fits `format`, a number times `unit`; SIZE_MAX if there is none.
static size_t read_number(const char *path, const char *format, size_t unit) {
    FILE *file = fopen(path, "r");
    if (!file)
        return SIZE_MAX;
    char line[256];
    size_t number = 0;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = sscanf(line, format, &number) == 1;
    fclose(file);
    return found ? number * unit : SIZE_MAX;
}

size_t cpu_free_bytes(Device *device) {
    (void)device;
    size_t machine = read_number("/proc/meminfo", "MemAvailable: %zu", 1024);
    size_t container = read_number("/sys/fs/cgroup/memory.max", "%zu", 1);
    return LESSER(machine, container);
}

bool cpu_measure_peaks(Device *device, Peaks *peaks, Error *error) {
    const Cpu *cpu = (const Cpu *)device;
    size_t beyond_caches = (size_t)GREATER(cpu->threads, 16) << 24, spare = cpu_free_bytes(device) / 4;
    size_t size = LESSER(beyond_caches, spare);
    float *values = cpu_allocate(device, size, error);
    if (!values)
        return false;
    *peaks = cpu->kernels->measure_peaks(values, size / sizeof *values, cpu->byte_dot, cpu->threads);
    cpu_release(device, values);
    return true;
}

int cpu_quota(void) {
    const char *path = "/sys/fs/cgroup/cpu.max";
    size_t quota = read_number(path, "%zu", 1), period = read_number(path, "%*s %zu", 1);
    return quota == SIZE_MAX || period == 0 ? INT_MAX : (int)LESSER(GREATER(quota / period, 1), INT_MAX);
}

int cpu_core_count(void) {
    int quota = cpu_quota();
    return LESSER(omp_get_num_procs(), quota);
}
