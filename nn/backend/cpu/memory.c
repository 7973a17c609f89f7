#include "nn/backend/cpu/cpu.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

// The length of the mapping is kept in front of the memory.
enum { HEADER = 256 };

// Mapped pages are zero without being touched, and huge ones spare the TLB on tensors of many megabytes.
void *cpu_allocate(Device *device, size_t size, Error *error) {
    (void)device;
    size_t length = size + HEADER;
    char *start =
        length < size ? MAP_FAILED : mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return FAIL_NULL(error, "not enough memory for %.0f MB; use a smaller --batch or --size",
                         (double)size / (1 << 20));
    madvise(start, length, MADV_HUGEPAGE);
    *(size_t *)start = length;
    return start + HEADER;
}

void cpu_release(Device *device, void *memory) {
    (void)device;
    if (!memory)
        return;
    char *start = (char *)memory - HEADER;
    munmap(start, *(size_t *)start);
}

// The number on the first line that fits `format`, or SIZE_MAX.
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
