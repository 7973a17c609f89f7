#include "cli/camera.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { FILE_LIMIT = 1 << 20, LARGEST_VALUE = 1000000 };

void camera_option(Parser *parser, CameraOption *camera) {
    option_text(parser, "intrinsics", "FX,FY,CX,CY", &camera->given,
                "the camera's focal lengths and centre in pixels, or a JSON file of them");
}

static bool parse_list(const char *given, double *values) {
    char *list = text_copy(given), *rest = list;
    int count = 0;
    while (rest && count < 4 && text_to_number(text_trim(strsep(&rest, ",")), &values[count]))
        count++;
    bool ok = count == 4 && !rest;
    free(list);
    return ok;
}

// As librealsense names them, or as ROS's camera_info has them in its matrix.
static bool unpack(json_t *root, double *values) {
    double *fx = values, *fy = values + 1, *cx = values + 2, *cy = values + 3, other;
    json_t *matrix = json_object_get(root, json_object_get(root, "K") ? "K" : "k");
    return json_unpack(root, "{sF sF sF sF}", "fx", fx, "fy", fy, "cx", cx, "cy", cy) == 0 ||
           json_unpack(root, "{sF sF sF sF}", "fx", fx, "fy", fy, "ppx", cx, "ppy", cy) == 0 ||
           json_unpack(matrix, "[FFF FFF FFF!]", fx, &other, cx, &other, fy, cy, &other, &other, &other) == 0;
}

static int side_in(const json_t *root, const char *key) {
    return (int)fmin(fmax(json_number_value(json_object_get(root, key)), 0), LARGEST_VALUE);
}

static bool read_file(CameraOption *camera, double *values, Error *error) {
    char *text = file_read_text(camera->given, FILE_LIMIT, error);
    if (!text)
        return false;
    json_error_t failure;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &failure);
    free(text);
    if (!root)
        return FAIL(error, "%s:%d: is not JSON (%s); repair it, or give --intrinsics FX,FY,CX,CY", camera->given,
                    failure.line, failure.text);
    camera->width = side_in(root, "width");
    camera->height = side_in(root, "height");
    bool ok = unpack(root, values);
    json_decref(root);
    return ok || FAIL(error, "%s: needs the numbers fx, fy, cx and cy (or ppx and ppy), or nine in a list named K",
                      camera->given);
}

bool camera_read(CameraOption *camera, Parser *parser, Error *error) {
    if (!camera->given)
        return true;
    double values[4];
    bool is_file = file_exists(camera->given) || text_ends_with(camera->given, ".json");
    if (is_file && !read_file(camera, values, error))
        return false;
    if (!is_file && !parse_list(camera->given, values))
        return FAIL_USAGE(parser, error, "--intrinsics takes four numbers, FX,FY,CX,CY, or a JSON file, not '%s'",
                          camera->given);
    // A focal length in millimetres, or as a share of the picture, would pass for a lens that sees all round.
    bool ok = fmin(values[0], values[1]) >= fmax(1, fmax(values[2], values[3]) / 8);
    for (int i = 0; i < COUNT_OF(values); i++)
        ok = ok && fabs(values[i]) <= LARGEST_VALUE;
    if (!ok) {
        parser->misused = !is_file;
        return FAIL(error, "--intrinsics %s: no pinhole camera has fx %g, fy %g, cx %g and cy %g; give all in pixels",
                    camera->given, values[0], values[1], values[2], values[3]);
    }
    camera->intrinsics = (Intrinsics){(float)values[0], (float)values[1], (float)values[2], (float)values[3]};
    return true;
}

bool camera_check_size(const CameraOption *camera, const char *source, int width, int height, Error *error) {
    if (!camera->given)
        return true;
    if (camera->width && camera->height)
        return (camera->width == width && camera->height == height) ||
               FAIL(error, "%s: is %d x %d, but %s is for %d x %d; give the intrinsics of this size", source, width,
                    height, camera->given, camera->width, camera->height);
    const float most_offset = 0.15F; // a lens's axis is within a few hundredths of the middle
    float cx = camera->intrinsics.cx, cy = camera->intrinsics.cy;
    return (fabsf(cx / width - 0.5F) <= most_offset && fabsf(cy / height - 0.5F) <= most_offset) ||
           FAIL(error,
                "%s: is %d x %d, but the intrinsics have their centre at %g, %g; give those of this size or, for a "
                "cropped picture, a JSON file that also has its width and height",
                source, width, height, cx, cy);
}
