#include "cli/compute.h"

#include "base/log.h"
#include "base/memory.h"

#include <omp.h>

void compute_options(Parser *parser, Compute *compute) {
    option_choice(parser, "device", "auto|cpu|cuda", &compute->device_choice,
                  compute->int8 == INT8_NEEDED ? "where to compute (auto: the CPU, which has int8)"
                                               : "where to compute (auto: an NVIDIA card if there is one)");
    if (compute->int8 == INT8_OFFERED)
        option_choice(parser, "precision", "auto|f32|bf16|f16|int8", &compute->precision_choice,
                      "of activations (auto: the fastest that the device and the model have)");
    else
        option_choice(parser, "precision", "auto|f32|bf16|f16", &compute->precision_choice,
                      "of activations (auto: the fastest that the device has)");
    option_integer(parser, "threads", &compute->threads, 1, 1024, "CPU threads (all cores)");
}

static bool needs_int8(const Compute *compute) {
    return compute->int8 == INT8_NEEDED || compute->precision_choice == PRECISION_INT8;
}

// The processes of one machine share its cores and its memory.
static Device *open_cpu(int threads, const Team *team, Error *error) {
    Device *device = cpu_open(threads, NULL, error);
    if (device && team)
        device->other_tenants = team->local_size - 1;
    return device;
}

static Device *open_device(Compute *compute, Error *error) {
    int choice = compute->device_choice, threads = compute->threads;
    if (!threads && compute->team)
        threads = LESSER(compute->team->cores, GREATER(cpu_quota() / compute->team->local_size, 1));
    if (threads)
        omp_set_num_threads(threads);
    if (choice == DEVICE_CPU || (choice == DEVICE_AUTO && (needs_int8(compute) || !gpu_is_present())))
        return open_cpu(threads, compute->team, error);
    Device *device = gpu_open(compute->team, error);
    compute->on_gpu = device != NULL;
    if (device || choice == DEVICE_CUDA)
        return device;
    log_warning("the GPU cannot be used: %s", error->message);
    return open_cpu(threads, compute->team, error);
}

bool compute_open(Compute *compute, Error *error) {
    Device *device = compute->device = open_device(compute, error);
    if (!device)
        return false;
    const Type precisions[] = {[PRECISION_AUTO] = device->precision,
                               [PRECISION_F32] = TYPE_F32,
                               [PRECISION_BF16] = TYPE_BF16,
                               [PRECISION_F16] = TYPE_F16,
                               [PRECISION_INT8] = device->precision};
    compute->precision = precisions[compute->precision_choice];
    if (needs_int8(compute) && !device->takes_integers)
        return FAIL(error, "%s does not compute in int8, which takes an x86 CPU with AVX2 or later", device->name);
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

bool compute_adopt(const Compute *compute, Model *model, const char *path, Error *error) {
    if (!model->spreads)
        return compute->precision_choice != PRECISION_INT8 ||
               FAIL(error, "%s: is not calibrated for int8; 'espalier quantize' makes a model that is", path);
    bool wanted = compute->precision_choice == PRECISION_AUTO || compute->precision_choice == PRECISION_INT8;
    if (wanted && compute->device->takes_integers) {
        log_note("%s: runs %d convolutions in int8", path, model_int8_count(model));
        return true;
    }
    log_note("%s: is quantised, but runs its float weights%s", path, wanted ? ", since this device has no int8" : "");
    model_drop_spreads(model);
    return true;
}

const char *compute_precision_name(const Compute *compute, const Model *model) {
    return model->spreads ? "int8" : type_name(compute->precision);
}
