#include "cli/compute.h"

#include "base/log.h"

#include <omp.h>

void compute_options(Parser *parser, Compute *compute) {
    option_choice(parser, "device", "auto|cpu|cuda", &compute->device_choice,
                  "where to compute (auto: an NVIDIA card if there is one)");
    option_choice(parser, "precision", "auto|f32|bf16|f16", &compute->precision_choice,
                  "of activations (auto: the fastest that the device has)");
    option_integer(parser, "threads", &compute->threads, 1, 1024, "CPU threads (all cores)");
}

static Device *open_device(const Compute *compute, Error *error) {
    enum { AUTO, CPU, CUDA };
    if (compute->device_choice == CPU || (compute->device_choice == AUTO && !gpu_is_present()))
        return cpu_open(compute->threads, NULL, error);
    if (compute->threads)
        omp_set_num_threads(compute->threads);
    Device *device = gpu_open(error);
    if (device || compute->device_choice == CUDA)
        return device;
    log_warning("the GPU cannot be used: %s", error->message);
    return cpu_open(compute->threads, NULL, error);
}

bool compute_open(Compute *compute, Error *error) {
    static const Type precisions[] = {TYPE_F32, TYPE_BF16, TYPE_F16};
    Device *device = compute->device = open_device(compute, error);
    if (!device)
        return false;
    compute->precision = compute->precision_choice ? precisions[compute->precision_choice - 1] : device->precision;
    if (!device->supports(device, compute->precision))
        return FAIL(error, "%s does not compute in %s; leave out --precision", device->name,
                    type_name(compute->precision));
    log_note("device: %s, %s", device->name, type_name(compute->precision));
    return true;
}

void compute_close(Compute *compute) {
    if (compute->device)
        compute->device->close(compute->device);
    compute->device = NULL;
}
