#include "infer/pick.h"
#include "data/codec.h"
#include "library/handle.h"

#include <math.h>

typedef struct {
    const espalier_detections *found;
    int index;
    const espalier_depth *depth;
    const espalier_intrinsics *intrinsics;
    espalier_pick *pick;
} Locating;

static espalier_status take_depth(const espalier_depth *depth, const espalier_detections *found, DepthView *view) {
    *view = (DepthView){depth->values, depth->width, depth->height, depth->stride, depth->scale};
    if (depth->width != found->width || depth->height != found->height)
        return REFUSE("the depth is %d x %d, and the image %d x %d; align the depth with the image", depth->width,
                      depth->height, found->width, found->height);
    if (!image_check_size(depth->width, depth->height, scope_error()) ||
        check_stride("depth", &view->stride, depth->width * sizeof *depth->values))
        return ESPALIER_ERROR_ARGUMENT;
    if (view->stride % sizeof *depth->values)
        return REFUSE("the depth's stride is %zu; it must be even", view->stride);
    return check_range("the depth's scale, in metres a unit,", depth->scale, 1e-7, 0.5);
}

static espalier_status locate(void *context) {
    static const espalier_pick_status statuses[] = {[PICK_NO_DEPTH] = ESPALIER_PICK_NO_DEPTH,
                                                    [PICK_OK] = ESPALIER_PICK_OK,
                                                    [PICK_AMBIGUOUS] = ESPALIER_PICK_AMBIGUOUS};
    const Locating *call = context;
    const espalier_detections *found = call->found;
    DepthView depth;
    Intrinsics intrinsics;
    if (!found->items || call->index < 0 || call->index >= found->count)
        return REFUSE("there is no detection %d among %d", call->index, found->count);
    if (take_depth(call->depth, found, &depth) || take_intrinsics(call->intrinsics, &intrinsics))
        return ESPALIER_ERROR_ARGUMENT;
    Box box = box_of_detection(&found->items[call->index]);
    if (check_range("the box's left", box.left, 0, depth.width) ||
        check_range("the box's right", box.right, box.left, depth.width) ||
        check_range("the box's top", box.top, 0, depth.height) ||
        check_range("the box's bottom", box.bottom, box.top, depth.height))
        return ESPALIER_ERROR_ARGUMENT;
    Pick pick = pick_locate(&depth, &intrinsics, box);
    *call->pick =
        (espalier_pick){statuses[pick.status], pick.position[0], pick.position[1], pick.position[2], pick.diameter};
    return ESPALIER_OK;
}

espalier_status espalier_locate(const espalier_detections *found, int index, const espalier_depth *depth,
                                const espalier_intrinsics *intrinsics, espalier_pick *pick) {
    if (pick)
        *pick = (espalier_pick){ESPALIER_PICK_NO_DEPTH, NAN, NAN, NAN, NAN};
    if (!found || !depth || !depth->values || !intrinsics || !pick)
        return REFUSE("espalier_locate: the detections, the depth, its values, the intrinsics or the pick is NULL");
    return scope_run(&(Scope){.threads = 1}, locate, &(Locating){found, index, depth, intrinsics, pick});
}
