// libespalier: detection, the route between the rows, pick points and Grad-CAM, from pixels in memory.
// Build with `pkg-config --cflags --libs espalier`. docs/library.md has examples, timings and the limits of what
// follows.
//
// - It never prints or exits. A call that can fail returns a status, and espalier_error says why.
// - On the CPU it allocates nothing for a frame of a size that it has seen. The first frame of a size is slow.
// - A detector serves one thread at a time, and separate detectors run in separate threads.
// - Your locale, floating-point mode and OpenMP thread count do not affect it, and are left as they were.
// - It keeps no pointer that you pass, except the log callback and its context. Results that it points you to are
//   its own, and last until the next detection, route or espalier_close on that detector.
// - Later versions add functions, enum values, and members at the end of the options, espalier_detections and
//   espalier_route. Programs built with this header keep working with them.
#ifndef ESPALIER_H
#define ESPALIER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// ---- Errors

typedef enum {
    ESPALIER_OK = 0,
    ESPALIER_ERROR_ARGUMENT = 1, // NULL, out of range, or unsuited to the model
    ESPALIER_ERROR_MODEL = 2,    // the file is missing, damaged or not a model
    ESPALIER_ERROR_DEVICE = 3,   // it is absent, lacks the precision, is too small for the model, or failed
    ESPALIER_ERROR_MEMORY = 4    // an allocation failed; the detector can still be used
} espalier_status;

// The cause and remedy of this thread's last failure. Never NULL.
const char *espalier_error(void);

const char *espalier_version(void); // such as "0.1.0"

// ---- Loading a model

typedef struct espalier_detector espalier_detector;

typedef enum {
    ESPALIER_DEVICE_AUTO = 0, // an NVIDIA card if one works and int8 was not asked for, else the CPU
    ESPALIER_DEVICE_CPU = 1,
    ESPALIER_DEVICE_CUDA = 2
} espalier_device;

typedef enum {
    ESPALIER_PRECISION_AUTO = 0, // int8 for a quantised model if the device has it, else the device's fastest
    ESPALIER_PRECISION_F32 = 1,
    ESPALIER_PRECISION_BF16 = 2,
    ESPALIER_PRECISION_F16 = 3, // CUDA only
    ESPALIER_PRECISION_INT8 = 4 // fails unless both the model and the device have it
} espalier_precision;

// Start from espalier_default_options. Defaults are in brackets.
typedef struct {
    size_t struct_size;
    espalier_device device;       // [auto]
    espalier_precision precision; // [auto]
    int threads;                  // 1 to 1024 [0: all cores]
    int size;                     // the long side that frames are scaled to, such as 320 or 640 [0: the model's]
    float confidence;             // a detection scores more than this [0.25]
    float iou;                    // the overlap above which NMS drops a box [0.45]

    // Gets each warning, on the thread that called the library, which it must not call in turn. [NULL: silence]
    void (*log)(const char *line, void *context);
    void *log_context;
} espalier_options;

// Call it as espalier_default_options(&options, sizeof options).
void espalier_default_options(espalier_options *options, size_t struct_size);

// `path` is an Espalier model, a YOLOv5 .pt, or darknet .weights with their cfg beside them. `options` may be NULL.
// After a failure *detector is NULL.
espalier_status espalier_open(const char *path, const espalier_options *options, espalier_detector **detector);
void espalier_close(espalier_detector *detector); // takes NULL

// Texts are UTF-8, and last as long as the detector. A NULL detector or an index out of range gives 0 or NULL.
int espalier_class_count(const espalier_detector *detector);
const char *espalier_class_name(const espalier_detector *detector, int class_index);
int espalier_input_size(const espalier_detector *detector);
const char *espalier_device_name(const espalier_detector *detector);    // for people
const char *espalier_precision_name(const espalier_detector *detector); // "f32", "bf16", "f16" or "int8"

// ---- Detecting

// Bytes in the order of their addresses. Alpha is ignored. OpenCV's frames are BGR.
typedef enum {
    ESPALIER_RGB = 1,
    ESPALIER_BGR = 2,
    ESPALIER_RGBA = 3,
    ESPALIER_BGRA = 4,
    ESPALIER_GREY = 5
} espalier_order;

// At most 65,500 pixels a side and 268 megapixels. Only the `width` pixels of each row are read.
typedef struct {
    const void *pixels; // the top row first
    int width, height;
    size_t stride; // bytes from one row to the next; 0 for rows without padding
    espalier_order order;
} espalier_image;

// In pixels of the image, from its top left corner, and inside it.
typedef struct {
    float left, top, right, bottom;
    float score; // 0 to 1
    int class_index;
} espalier_detection;

typedef struct {
    const espalier_detection *items; // best first
    int count;                       // at most 1,000
    int width, height;               // of the image
} espalier_detections;

// After a failure *found is an empty list.
espalier_status espalier_detect(espalier_detector *detector, const espalier_image *image,
                                const espalier_detections **found);

// ---- Pick points

// A pinhole camera without distortion, in pixels of the image, as OpenCV, ROS and librealsense give it.
typedef struct {
    float fx, fy, cx, cy;
} espalier_intrinsics;

// Aligned with the image, and of its size.
typedef struct {
    const uint16_t *values; // distances along the optical axis; 0 and 65535 are holes
    int width, height;
    size_t stride; // bytes from one row to the next; 0 for rows without padding
    float scale;   // metres in one unit: 0.001 for millimetres
} espalier_depth;

typedef enum {
    ESPALIER_PICK_NO_DEPTH = 0, // too little of the fruit was measured
    ESPALIER_PICK_OK = 1,
    ESPALIER_PICK_AMBIGUOUS = 2 // the box holds several surfaces, and none is clearly the fruit
} espalier_pick_status;

// In metres, and NaN unless the status is ESPALIER_PICK_OK.
typedef struct {
    espalier_pick_status status;
    float x, y, z; // the middle of the fruit's near side: right, down and ahead of the camera
    float diameter;
} espalier_pick;

// Locates found->items[index]. A fruit that cannot be located is no failure: pick->status says so.
espalier_status espalier_locate(const espalier_detections *found, int index, const espalier_depth *depth,
                                const espalier_intrinsics *intrinsics, espalier_pick *pick);

// ---- The route between two rows of trees

typedef enum {
    ESPALIER_FIT_FEET = 0,   // a robust fit through the trunks' feet
    ESPALIER_FIT_CENTRES = 1 // least squares through the boxes' centres
} espalier_fit;

// Start from espalier_default_route_options. Defaults are in brackets.
typedef struct {
    size_t struct_size;
    const char *trunks;    // class names, with commas between [NULL: "trunk"]
    const char *obstacles; // the same, besides "person" and "obstacle" [NULL]
    int blind;             // 1 accepts a model that has no class for obstacles, and so is never blocked [0]
    espalier_fit fit;      // [feet]

    float trunk_confidence;    // these two apply in place of the detector's confidence [0.25]
    float obstacle_confidence; // 0.01 to 0.5 [0.1]
    float margin;              // an obstacle this near the corridor blocks it; in corridor widths [0.2]
    float smoothing;           // the time constant, in seconds; 0 for none [0.15]
    float hold;                // seconds for which "blocked" outlasts the last sight of its cause [0.5]

    espalier_intrinsics intrinsics; // give the heading; centred within 8% of the image's middle [all 0: unknown]
    float camera_height;            // metres above the ground; with intrinsics, gives the offset [0: unknown]
    float pitch;                    // degrees, positive downwards [NaN: unknown]
} espalier_route_options;

void espalier_default_route_options(espalier_route_options *options, size_t struct_size);

// Sets the options (NULL for the defaults), and forgets earlier frames. Without this call the defaults apply.
espalier_status espalier_start_route(espalier_detector *detector, const espalier_route_options *options);

typedef enum {
    ESPALIER_ROUTE_NONE = 0,    // too few trunks, rows that disagree, or too many detections to trust
    ESPALIER_ROUTE_BLOCKED = 1, // somebody is in or near the corridor, or was a moment ago
    ESPALIER_ROUTE_OK = 2       // drive only on this
} espalier_route_status;

typedef struct {
    espalier_route_status status;
    int blockers;                          // obstacles in this frame that block
    const char *reason;                    // why the status is not ok; else ""
    const espalier_detections *detections; // what the route was found from

    // The rest is NaN or 0 unless `found`. A blocked frame may have a route too.
    int found;
    int left_trunks, right_trunks;
    float end_x, end_y; // the point to steer at, in pixels

    // The rows meet at (corridor_x, corridor_y). One pixel lower, they are these slopes further to the right.
    float corridor_x, corridor_y, left_slope, right_slope;

    float heading; // degrees by which the camera is turned to the right of the rows; NaN without intrinsics
    float offset;  // metres by which it stands to the right of the middle; NaN without a camera height too
    float width;   // metres between the rows; NaN likewise
} espalier_route;

// Detects, and finds the route. `time` is the frame's, in seconds from any start, for smoothing; NaN for a still photo.
// After a failure *route has the status ESPALIER_ROUTE_NONE.
espalier_status espalier_find_route(espalier_detector *detector, const espalier_image *image, double time,
                                    const espalier_route **route);

// ---- Grad-CAM

typedef enum {
    ESPALIER_METHOD_GRADCAM = 0,
    ESPALIER_METHOD_LAYERCAM = 1,
    ESPALIER_METHOD_HIRESCAM = 2
} espalier_method;

// Start from espalier_default_gradcam_options. Defaults are in brackets.
typedef struct {
    size_t struct_size;
    const char *layer; // a layer of the model's cfg; a change is slow [NULL: the input of each detection's head]
    const espalier_detection *detections; // some of this image's, to explain alone [NULL: all]
    int detection_count;
    espalier_method method; // [Grad-CAM]
} espalier_gradcam_options;

void espalier_default_gradcam_options(espalier_gradcam_options *options, size_t struct_size);

// Writes where the evidence for the image's detections lies: one value from 0 to 1 for each pixel, row after row, and
// all 0 if there is no detection. `heat` has room for `heat_count` values. `options` may be NULL.
// A quantised model is explained by its float weights.
espalier_status espalier_gradcam(espalier_detector *detector, const espalier_image *image,
                                 const espalier_gradcam_options *options, float *heat, size_t heat_count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
