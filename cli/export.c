#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/outputs.h"
#include "nn/formats/darknet_file.h"
#include "nn/formats/model_file.h"
#include "nn/formats/onnx/onnx.h"
#include "nn/math/detect.h"

#include <glib.h>

enum { MOST_BATCH = 1024 };

typedef struct {
    const char *out, *size;
    int batch, precision;
    bool dynamic_batch, overwrite, json;
} Request;

static bool read_size(const char *text, OnnxOptions *options) {
    char **sides = g_regex_split_simple("x|X|×", text, 0, 0);
    guint count = g_strv_length(sides);
    guint64 width = 0, height = 0;
    bool ok = (count == 1 || count == 2) &&
              g_ascii_string_to_unsigned(text_trim(sides[0]), 10, 1, MOST_INPUT_SIDE, &width, NULL) &&
              g_ascii_string_to_unsigned(text_trim(sides[count - 1]), 10, 1, MOST_INPUT_SIDE, &height, NULL);
    g_strfreev(sides);
    options->width = (int)width;
    options->height = count == 2 ? (int)height : 0;
    return ok;
}

// The sides that --size does not give stay 0.
static bool read_onnx_options(Parser *parser, const Request *request, OnnxOptions *options, Error *error) {
    *options = (OnnxOptions){.batch = request->dynamic_batch ? ONNX_ANY_BATCH : GREATER(request->batch, 1),
                             .precision = request->precision ? TYPE_F16 : TYPE_F32};
    if (!text_ends_with(request->out, ".onnx"))
        return FAIL_USAGE(parser, error, "--out %s: the name must end in .onnx, or in .weights for darknet",
                          request->out);
    if (request->dynamic_batch && request->batch)
        return FAIL_USAGE(parser, error, "give --batch or --dynamic-batch, not both");
    return !request->size || read_size(request->size, options) ||
           FAIL_USAGE(parser, error,
                      "--size takes a side or WIDTHxHEIGHT, such as 640 or 640x384, of at most %d, not '%s'",
                      MOST_INPUT_SIDE, request->size);
}

static void report(const Request *request, const Model *model, const OnnxOptions *options) {
    int boxes = onnx_box_count(model, options), fields = head_fields(&model->graph.heads);
    if (request->json) {
        print_json(json_pack("{so sI si ss s[iiii] s[iii] sb}", "file", json_text(request->out), "bytes",
                             (json_int_t)file_size(request->out), "opset", ONNX_OPSET, "precision",
                             type_name(options->precision), "input", options->batch, 3, options->height, options->width,
                             "output", options->batch, boxes, fields, "stretched", model->stretch_width > 0));
        return;
    }
    char *batch = request->dynamic_batch ? text_copy("batch") : text_format("%d", options->batch);
    printf("%s: %.1f MB, opset %d, %s\n", request->out, 1e-6 * (double)file_size(request->out), ONNX_OPSET,
           type_name(options->precision));
    printf("  images   [%s, 3, %d, %d]  RGB from 0 to 1, %s\n", batch, options->height, options->width,
           model->stretch_width ? "stretched to fill it" : "letterboxed on grey");
    printf("  output0  [%s, %d, %d]  x, y, width, height, objectness, classes; before NMS\n", batch, boxes, fields);
    free(batch);
}

static bool export_onnx(Parser *parser, const Request *request, Error *error) {
    OnnxOptions options;
    if (!read_onnx_options(parser, request, &options, error))
        return false;
    Model *model = model_read(parser->arguments[0], error);
    if (!model)
        return false;
    if (!options.height)
        model_input_shape(model, options.width ? options.width : model->size, &options.width, &options.height);
    if (model->spreads)
        log_note("%s is quantised; its float weights are exported, without the int8 calibration", parser->arguments[0]);
    bool ok = output_file_prepare(request->out, request->overwrite, NULL, error) &&
              onnx_write(model, &options, request->out, error);
    if (ok)
        report(request, model, &options);
    model_free(model);
    return ok;
}

static bool export_darknet(Parser *parser, const Request *request, Error *error) {
    if (request->size || request->batch || request->dynamic_batch || request->precision)
        return FAIL_USAGE(parser, error,
                          "--size, --batch, --dynamic-batch and --precision are for ONNX, not for .weights");
    Model *model = model_read(parser->arguments[0], error);
    bool ok = model && output_darknet_prepare(model, request->out, request->overwrite, NULL, error) &&
              darknet_write(model, request->out, error);
    model_free(model);
    if (!ok)
        return false;
    char *cfg = darknet_companion(request->out, ".cfg"), *names = darknet_companion(request->out, ".names");
    if (request->json)
        print_json(json_pack("{so sI so so}", "file", json_text(request->out), "bytes",
                             (json_int_t)file_size(request->out), "cfg", json_text(cfg), "names", json_text(names)));
    else
        printf("%s: %.1f MB, with %s and %s\n", request->out, 1e-6 * (double)file_size(request->out), cfg, names);
    free(cfg);
    free(names);
    return true;
}

static bool run(Parser *parser, Error *error) {
    Request request = {0};
    option_text(parser, "out", "FILE", &request.out, "the file to write: NAME.onnx, or darknet's NAME.weights");
    option_text(parser, "size", "N|WxH", &request.size,
                "the input's long side, or its width and height (default: the model's)");
    option_integer(parser, "batch", &request.batch, 1, MOST_BATCH, "the images in each run (default: 1)");
    option_flag(parser, "dynamic-batch", &request.dynamic_batch, "take any number of images in a run");
    option_choice(parser, "precision", "f32|f16", &request.precision,
                  "of the network; the input and output stay f32 (default: f32)");
    option_flag(parser, "overwrite", &request.overwrite, "replace the file if it exists");
    option_flag(parser, "json", &request.json, "print the result as JSON");
    if (!options_parse(parser, 1, 1, error))
        return false;
    if (!request.out)
        return FAIL_USAGE(parser, error, "--out FILE is needed, such as --out model.onnx");
    return darknet_is_weights(request.out) ? export_darknet(parser, &request, error)
                                           : export_onnx(parser, &request, error);
}

const Command command_export = {"export", "MODEL --out FILE", "write a model as ONNX, or as darknet's files", run};
