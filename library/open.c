// Opening and closing a detector, and what it says of itself.
#include "base/log.h"
#include "base/memory.h"
#include "library/handle.h"
#include "nn/formats/model_file.h"

enum { MOST_THREADS = 1024 };

typedef struct {
    const char *path;
    const espalier_options *given;
    espalier_options options;
    espalier_detector *detector;
} Opening;

const char *espalier_version(void) {
    return ESPALIER_VERSION;
}

static espalier_options default_options(void) {
    DetectSettings settings = detector_defaults(0, TYPE_F32).settings;
    return (espalier_options){.confidence = settings.confidence, .iou = settings.iou};
}

void espalier_default_options(espalier_options *options, size_t struct_size) {
    espalier_options defaults = default_options();
    options_give(options, struct_size, &defaults, sizeof defaults);
}

static espalier_status check_options(void *context) {
    Opening *opening = context;
    espalier_options *options = &opening->options;
    if (options_take(options, sizeof *options, opening->given) ||
        check_range("device", options->device, 0, ESPALIER_DEVICE_CUDA) ||
        check_range("precision", options->precision, 0, ESPALIER_PRECISION_INT8) ||
        check_range("threads", options->threads, 0, MOST_THREADS) ||
        check_range("size", options->size, 0, MOST_INPUT_SIDE) ||
        check_range("confidence", options->confidence, 0, 1) || check_range("iou", options->iou, 0, 1))
        return ESPALIER_ERROR_ARGUMENT;
    if (!options->threads)
        options->threads = scope_all_cores();
    return ESPALIER_OK;
}

static Device *open_device(const espalier_options *options) {
    bool automatic = options->device == ESPALIER_DEVICE_AUTO;
    if (options->device == ESPALIER_DEVICE_CUDA ||
        (automatic && options->precision != ESPALIER_PRECISION_INT8 && gpu_is_present())) {
        Device *device = gpu_open(NULL, scope_error());
        if (device || !automatic)
            return device;
        log_warning("the GPU cannot be used: %s", scope_error()->message);
    }
    return cpu_open(options->threads, NULL, scope_error());
}

static bool choose_precision(espalier_detector *detector, espalier_precision choice, const char *path) {
    const Device *device = detector->device;
    const Type types[] = {[ESPALIER_PRECISION_AUTO] = device->precision,
                          [ESPALIER_PRECISION_F32] = TYPE_F32,
                          [ESPALIER_PRECISION_BF16] = TYPE_BF16,
                          [ESPALIER_PRECISION_F16] = TYPE_F16,
                          [ESPALIER_PRECISION_INT8] = device->precision};
    detector->options.precision = types[choice];
    if (choice == ESPALIER_PRECISION_INT8 ? !device->takes_integers : !device->supports(device, types[choice]))
        return FAIL(scope_error(), "%s does not compute in %s; use ESPALIER_PRECISION_AUTO", device->name,
                    choice == ESPALIER_PRECISION_INT8 ? "int8" : type_name(types[choice]));
    bool int8_wanted = choice == ESPALIER_PRECISION_AUTO || choice == ESPALIER_PRECISION_INT8;
    if (detector->model->spreads && int8_wanted && !device->takes_integers)
        log_warning("%s: is quantised, but runs its float weights, since %s has no int8", path, device->name);
    if (!int8_wanted || !device->takes_integers)
        model_drop_spreads(detector->model);
    return true;
}

// The device comes last: a card's resources are on no ledger.
static espalier_status load(void *context) {
    Opening *opening = context;
    const espalier_options *options = &opening->options;
    espalier_detector *detector = opening->detector = NEW(espalier_detector, 1);
    Model *model = detector->model = model_read(opening->path, scope_error());
    if (!model)
        return ESPALIER_ERROR_MODEL;
    detector->options = detector_defaults(options->size ? options->size : model->size, TYPE_F32);
    detector->options.settings.confidence = options->confidence;
    detector->options.settings.iou = options->iou;
    if (!model_check_size(model, detector->options.size, scope_error()))
        return ESPALIER_ERROR_ARGUMENT;
    if (options->precision == ESPALIER_PRECISION_INT8 && !model->spreads)
        return REFUSE("%s: is not calibrated for int8; 'espalier quantize' makes a model that is", opening->path);
    detector->items = NEW(espalier_detection, detector->options.settings.most_detections);
    detector->chosen = NEW(bool, detector->options.settings.most_detections);
    detector->roles = NEW(RouteRole, model->graph.heads.class_count);
    detector->device = open_device(options);
    return detector->device && choose_precision(detector, options->precision, opening->path) ? ESPALIER_OK
                                                                                             : ESPALIER_ERROR_DEVICE;
}

espalier_status espalier_open(const char *path, const espalier_options *options, espalier_detector **detector) {
    if (detector)
        *detector = NULL;
    if (!path || !detector)
        return REFUSE("espalier_open: the %s is NULL", path ? "place for the detector" : "path");
    Opening opening = {path, options, default_options(), NULL};
    espalier_status status = scope_run(&(Scope){.threads = 1}, check_options, &opening);
    if (status)
        return status;
    Ledger ledger = {0};
    Scope scope = {opening.options.threads, opening.options.log, opening.options.log_context, &ledger};
    status = scope_run(&scope, load, &opening);
    ledger_forget(&ledger);
    if (status) {
        espalier_close(ledger.emptied ? NULL : opening.detector);
        return status;
    }
    *detector = opening.detector;
    scope.ledger = &opening.detector->work.ledger;
    opening.detector->scope = scope;
    return ESPALIER_OK;
}

void espalier_close(espalier_detector *detector) {
    if (!detector)
        return;
    ledger_forget(&detector->work.ledger);
    explainer_free(detector->work.explainer);
    detector_free(detector->work.detector);
    photo_free(&detector->work.photo);
    if (detector->device)
        detector->device->close(detector->device);
    model_free(detector->model);
    free(detector->items);
    free(detector->chosen);
    free(detector->roles);
    free(detector);
}

int espalier_class_count(const espalier_detector *detector) {
    return detector ? detector->model->graph.heads.class_count : 0;
}

const char *espalier_class_name(const espalier_detector *detector, int class_index) {
    bool exists = class_index >= 0 && class_index < espalier_class_count(detector);
    return exists ? detector->model->class_names[class_index] : NULL;
}

int espalier_input_size(const espalier_detector *detector) {
    return detector ? detector->options.size : 0;
}

const char *espalier_device_name(const espalier_detector *detector) {
    return detector ? detector->device->name : NULL;
}

const char *espalier_precision_name(const espalier_detector *detector) {
    if (!detector)
        return NULL;
    return detector->model->spreads ? "int8" : type_name(detector->options.precision);
}
