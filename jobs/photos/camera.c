#include "jobs/photos/camera.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

enum { FILE_LIMIT = 1 << 20, LARGEST_VALUE = 1000000 };

static bool parse_list(const char *given, double *values) {
    char *list = text_copy(given), *rest = list;
    int count = 0;
    while (rest && count < 4 && text_to_number(text_trim(strsep(&rest, ",")), &values[count]))
        count++;
    bool ok = count == 4 && !rest;
    free(list);
    return ok;
}

static json_t *first_of(const json_t *object, const char *const *keys) {
    while (keys[1] && !json_object_get(object, *keys))
        keys++;
    return json_object_get(object, *keys);
}

// ROS and OpenCV write it by rows, and Open3D and MATLAB by columns; its zeros tell which.
static bool unpack_matrix(json_t *matrix, double *values) {
    double k[9];
    if (json_is_object(matrix))
        matrix = json_object_get(matrix, "data");
    if (json_unpack(matrix, json_array_size(matrix) == 3 ? "[[FFF!] [FFF!] [FFF!]]" : "[FFF FFF FFF!]", k, k + 1, k + 2,
                    k + 3, k + 4, k + 5, k + 6, k + 7, k + 8) != 0)
        return false;
    bool by_rows = k[6] == 0 && k[7] == 0, by_columns = k[2] == 0 && k[5] == 0;
    memcpy(values, (double[]){k[0], k[4], k[by_rows ? 2 : 6], k[by_rows ? 5 : 7]}, 4 * sizeof *values);
    return (by_rows || by_columns) && k[8] == 1;
}

static bool unpack(json_t *root, double *values) {
    double *fx = values, *fy = values + 1, *cx = values + 2, *cy = values + 3;
    const char *const matrices[] = {"K", "k", "camera_matrix", "intrinsic_matrix", NULL};
    return json_unpack(root, "{sF sF sF sF}", "fx", fx, "fy", fy, "cx", cx, "cy", cy) == 0 ||
           json_unpack(root, "{sF sF sF sF}", "fx", fx, "fy", fy, "ppx", cx, "ppy", cy) == 0 ||
           unpack_matrix(first_of(root, matrices), values);
}

static int side_in(const json_t *root, const char *key, const char *other_key) {
    const json_t *side = first_of(root, (const char *const[]){key, other_key, NULL});
    return (int)fmin(fmax(json_number_value(side), 0), LARGEST_VALUE);
}

static bool read_file(PhotoCamera *camera, double *values, Error *error) {
    char *text = file_read_text(camera->given, FILE_LIMIT, error);
    if (!text)
        return false;
    json_error_t failure;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &failure);
    free(text);
    if (!root)
        return FAIL(error, "%s:%d: is not JSON (%s); repair it, or give --intrinsics FX,FY,CX,CY", camera->given,
                    failure.line, failure.text);
    camera->width = side_in(root, "width", "image_width");
    camera->height = side_in(root, "height", "image_height");
    bool ok = unpack(root, values);
    json_decref(root);
    return ok ||
           FAIL(error, "%s: needs the numbers fx, fy, cx and cy (or ppx and ppy), or a 3 x 3 camera matrix named K",
                camera->given);
}

bool photo_camera_read(PhotoCamera *camera, Error *error) {
    if (!camera->given)
        return true;
    double values[4];
    camera->is_file = file_exists(camera->given) || text_ends_with(camera->given, ".json");
    if (camera->is_file && !read_file(camera, values, error))
        return false;
    if (!camera->is_file && !parse_list(camera->given, values))
        return FAIL(error, "--intrinsics takes four numbers, FX,FY,CX,CY, or a JSON file, not '%s'", camera->given);
    // A focal length in millimetres, or as a share of the picture, would pass for a lens that sees all round.
    double least = fmin(values[0], values[1]), reach = fmax(fmax(values[2], values[3]), camera->width / 2.0);
    bool ok = least >= fmax(1, reach / 8) && 3 * least >= fmax(values[0], values[1]);
    for (int i = 0; i < COUNT_OF(values); i++)
        ok = ok && fabs(values[i]) <= LARGEST_VALUE;
    if (!ok)
        return FAIL(error, "--intrinsics %s: no pinhole camera has fx %g, fy %g, cx %g and cy %g; give all in pixels",
                    camera->given, values[0], values[1], values[2], values[3]);
    camera->intrinsics = (Intrinsics){(float)values[0], (float)values[1], (float)values[2], (float)values[3]};
    return true;
}

bool photo_camera_check_size(const PhotoCamera *camera, const char *source, int width, int height, Error *error) {
    if (!camera->given)
        return true;
    if (camera->width && camera->height)
        return (camera->width == width && camera->height == height) ||
               FAIL(error, "%s: is %d x %d, but %s is for %d x %d; give the intrinsics of this size", source, width,
                    height, camera->given, camera->width, camera->height);
    float cx = camera->intrinsics.cx, cy = camera->intrinsics.cy;
    return intrinsics_suit(&camera->intrinsics, width, height) ||
           FAIL(error,
                "%s: is %d x %d, but the intrinsics have their centre at %g, %g; give those of this size or, for a "
                "cropped picture, a JSON file that also has its width and height",
                source, width, height, cx, cy);
}
