#include "cli/compute.h"

#include "base/log.h"

void compute_options(Parser *parser, Compute *compute) {
    option_choice(parser, "device", "auto|cpu", &compute->device_choice, "where to compute (auto)");
    option_choice(parser, "precision", "auto|f32|bf16", &compute->precision_choice,
                  "of activations (auto: the fastest that the device has)");
    option_integer(parser, "threads", &compute->threads, 1, 1024, "CPU threads (all cores)");
}

bool compute_open(Compute *compute, Error *error) {
    static const Type precisions[] = {TYPE_F32, TYPE_BF16};
    Device *device = compute->device = cpu_open(compute->threads, NULL, error);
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
