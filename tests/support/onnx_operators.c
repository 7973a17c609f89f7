#include "base/memory.h"
#include "nn/ops/exporter.h"
#include "tests/support/engines.h"
#include "tests/support/onnx_runner.h"

#include <math.h>
#include <string.h>

typedef const Exported__Node *Step;

typedef struct {
    int at[MOST_RANK];
} Place;

static bool is(Step step, const char *type) {
    return strcmp(step->type, type) == 0;
}

static const Exported__Setting *setting(Step step, const char *name) {
    for (size_t i = 0; i < step->n_settings; i++)
        if (strcmp(step->settings[i]->name, name) == 0)
            return step->settings[i];
    fail_msg("%s lacks %s", step->name, name);
    abort();
}

static Place place_of(const Array *array, size_t index) {
    Place place = {{0}};
    for (int axis = array->rank - 1; axis >= 0; index /= array->sides[axis--])
        place.at[axis] = (int)(index % array->sides[axis]);
    return place;
}

// NULL outside the array.
static double *item_at(const Array *array, Place place) {
    size_t index = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        if (place.at[axis] < 0 || place.at[axis] >= array->sides[axis])
            return NULL;
        index = index * array->sides[axis] + place.at[axis];
    }
    return &array->items[index];
}

static double *item_inside(const Array *array, Place place) {
    double *item = item_at(array, place);
    if (!item) {
        fail_msg("an operator reaches outside its tensor");
        abort();
    }
    return item;
}

static Array with_side(const Array *like, int axis, int side) {
    Array shape = *like;
    shape.sides[axis] = side;
    return array_create(like->element, like->rank, shape.sides);
}

static double unary(Step step, double x) {
    if (is(step, "Sigmoid"))
        return 1 / (1 + exp(-x));
    if (is(step, "LeakyRelu"))
        return x < 0 ? x * setting(step, "alpha")->real : x;
    if (is(step, "HardSigmoid"))
        return fmin(1, fmax(0, x * setting(step, "alpha")->real + setting(step, "beta")->real));
    if (is(step, "Cast"))
        return setting(step, "to")->integer == ELEMENT_INT32 ? trunc(x) : x;
    if (is(step, "Softplus"))
        return log1p(exp(x));
    return is(step, "Relu") ? fmax(x, 0) : is(step, "Tanh") ? tanh(x) : is(step, "Exp") ? exp(x) : floor(x);
}

static void each_item(Step step, const Array *const *in, Array *y) {
    *y = array_create(is(step, "Cast") ? (int)setting(step, "to")->integer : in[0]->element, in[0]->rank, in[0]->sides);
    for (size_t i = 0; i < y->count; i++)
        y->items[i] = unary(step, in[0]->items[i]);
}

// The files broadcast only scalars, and tensors of one rank.
static void each_pair(Step step, const Array *const *in, Array *y) {
    Array shape = *in[in[0]->rank == 0];
    assert_int_equal(in[0]->element, in[1]->element);
    assert_true(in[1]->rank == 0 || in[1]->rank == shape.rank);
    for (int axis = 0; axis < in[1]->rank; axis++)
        shape.sides[axis] = GREATER(shape.sides[axis], in[1]->sides[axis]);
    *y = array_create(shape.element, shape.rank, shape.sides);
    bool add = is(step, "Add"), subtract = is(step, "Sub"), multiply = is(step, "Mul"), least = is(step, "Min");
    for (size_t i = 0; i < y->count; i++) {
        Place places[2] = {place_of(y, i), place_of(y, i)};
        for (int side = 0; side < 2; side++)
            for (int axis = 0; axis < in[side]->rank; axis++)
                places[side].at[axis] *= in[side]->sides[axis] > 1;
        double a = *item_inside(in[0], places[0]), b = *item_inside(in[1], places[1]);
        y->items[i] = add ? a + b : subtract ? a - b : multiply ? a * b : least ? fmin(a, b) : fmax(a, b);
    }
}

// Conv, and MaxPool, which has no weight.
static void window(Step step, const Array *const *in, Array *y) {
    const Array *x = in[0], *weight = in[1];
    const int64_t *size = setting(step, "kernel_shape")->list, *pads = setting(step, "pads")->list;
    const int64_t *strides = setting(step, "strides")->list;
    int groups = weight ? (int)setting(step, "group")->integer : x->sides[1], depth = x->sides[1] / groups;
    int sides[4] = {x->sides[0], weight ? weight->sides[0] : x->sides[1]};
    for (int i = 0; i < 2; i++)
        sides[2 + i] = (int)((x->sides[2 + i] + pads[i] + pads[2 + i] - size[i]) / strides[i] + 1);
    assert_true(!weight || (weight->element == x->element && weight->sides[1] == depth && weight->sides[2] == size[0]));
    *y = array_create(x->element, 4, sides);
    size_t plane = (size_t)x->sides[2] * x->sides[3], taps = size[0] * size[1];
    for (size_t i = 0; i < y->count; i++) {
        Place out = place_of(y, i);
        double result = !weight ? -INFINITY : in[2] ? in[2]->items[out.at[1]] : 0;
        for (size_t tap = 0; tap < taps; tap++) {
            const double *first = item_at(x, (Place){{out.at[0], out.at[1] / (sides[1] / groups) * depth,
                                                      (int)(out.at[2] * strides[0] - pads[0] + tap / size[1]),
                                                      (int)(out.at[3] * strides[1] - pads[1] + tap % size[1])}});
            for (int channel = 0; first && channel < depth; channel++)
                result =
                    weight ? result + first[channel * plane] * weight->items[(out.at[1] * depth + channel) * taps + tap]
                           : fmax(result, *first);
        }
        y->items[i] = result;
    }
}

static void normalize(Step step, const Array *const *in, Array *y) {
    *y = array_create(in[0]->element, 4, in[0]->sides);
    for (size_t i = 0; i < y->count; i++) {
        int channel = place_of(y, i).at[1];
        double deviation = sqrt(in[4]->items[channel] + setting(step, "epsilon")->real);
        y->items[i] =
            in[1]->items[channel] * (in[0]->items[i] - in[3]->items[channel]) / deviation + in[2]->items[channel];
    }
}

static void average(Step step, const Array *const *in, Array *y) {
    Array shape = *in[0];
    for (int axis = 2; axis < 4; axis++)
        if (is(step, "GlobalAveragePool") || setting(step, "axes")->list[0] == axis)
            shape.sides[axis] = 1;
    *y = array_create(shape.element, 4, shape.sides);
    for (size_t i = 0; i < in[0]->count; i++) {
        Place place = place_of(in[0], i);
        for (int axis = 2; axis < 4; axis++)
            place.at[axis] *= y->sides[axis] > 1;
        *item_inside(y, place) += in[0]->items[i] * (double)y->count / (double)in[0]->count;
    }
}

// Resize (nearest, asymmetric, floor) and Pad.
static void enlarge(Step step, const Array *const *in, Array *y) {
    const double *scales = is(step, "Resize") ? in[2]->items : (double[]){1, 1, 1, 1};
    const double *pads = is(step, "Pad") ? in[1]->items : (double[8]){0};
    int sides[4];
    for (int axis = 0; axis < 4; axis++)
        sides[axis] = (int)(in[0]->sides[axis] * scales[axis] + pads[axis] + pads[4 + axis]);
    *y = array_create(in[0]->element, 4, sides);
    for (size_t i = 0; i < y->count; i++) {
        Place place = place_of(y, i);
        for (int axis = 0; axis < 4; axis++)
            place.at[axis] = (int)(place.at[axis] / scales[axis] - pads[axis]);
        const double *item = item_at(in[0], place);
        y->items[i] = item ? *item : 0;
    }
}

static Array sliced(const Array *x, int axis, int start, int end, int stride) {
    Array y = with_side(x, axis, DIVIDE_UP(end - start, stride));
    for (size_t i = 0; i < y.count; i++) {
        Place place = place_of(&y, i);
        place.at[axis] = start + place.at[axis] * stride;
        y.items[i] = *item_inside(x, place);
    }
    return y;
}

static void slice(Step step, const Array *const *in, Array *y) {
    (void)step;
    *y = sliced(in[0], (int)*in[3]->items, (int)*in[1]->items, (int)*in[2]->items, (int)*in[4]->items);
}

static void split(Step step, const Array *const *in, Array *parts) {
    int axis = (int)setting(step, "axis")->integer, start = 0;
    for (size_t i = 0; i < step->n_outputs; start += parts[i++].sides[axis])
        parts[i] = sliced(in[0], axis, start, start + (int)setting(step, "split")->list[i], 1);
    assert_int_equal(start, in[0]->sides[axis]);
}

static void concat(Step step, const Array *const *in, Array *y) {
    int axis = (int)setting(step, "axis")->integer, side = 0, start = 0;
    for (size_t part = 0; part < step->n_inputs; part++)
        side += in[part]->sides[axis];
    *y = with_side(in[0], axis, side);
    for (size_t part = 0; part < step->n_inputs; start += in[part++]->sides[axis]) {
        assert_int_equal(in[part]->element, y->element);
        assert_int_equal(in[part]->count * side, y->count * in[part]->sides[axis]);
        for (size_t i = 0; i < in[part]->count; i++) {
            Place place = place_of(in[part], i);
            place.at[axis] += start;
            *item_inside(y, place) = in[part]->items[i];
        }
    }
}

static void transpose(Step step, const Array *const *in, Array *y) {
    const int64_t *order = setting(step, "perm")->list;
    int sides[MOST_RANK];
    for (int axis = 0; axis < in[0]->rank; axis++)
        sides[axis] = in[0]->sides[order[axis]];
    *y = array_create(in[0]->element, in[0]->rank, sides);
    for (size_t i = 0; i < y->count; i++) {
        Place place = place_of(y, i), source = {{0}};
        for (int axis = 0; axis < y->rank; axis++)
            source.at[order[axis]] = place.at[axis];
        y->items[i] = *item_inside(in[0], source);
    }
}

// Only the first side is ever left open.
static void reshape(Step step, const Array *const *in, Array *y) {
    (void)step;
    int sides[MOST_RANK] = {(int)in[0]->count};
    for (size_t axis = 1; axis < in[1]->count; axis++)
        sides[0] /= sides[axis] = (int)in[1]->items[axis];
    assert_true(in[1]->items[0] == -1 || in[1]->items[0] == sides[0]);
    *y = array_create(in[0]->element, (int)in[1]->count, sides);
    assert_int_equal(y->count, in[0]->count);
    memcpy(y->items, in[0]->items, y->count * sizeof(double));
}

// Rows of a table, or items of a vector.
static void gather(Step step, const Array *const *in, Array *y) {
    (void)step;
    Array shape = *in[1];
    size_t width = in[0]->count / in[0]->sides[0];
    assert_int_equal(shape.element, ELEMENT_INT32);
    if (in[0]->rank == 2)
        shape.sides[shape.rank++] = (int)width;
    *y = array_create(in[0]->element, shape.rank, shape.sides);
    for (size_t i = 0; i < in[1]->count; i++)
        memcpy(y->items + i * width, item_inside(in[0], (Place){{(int)in[1]->items[i]}}), width * sizeof(double));
}

static void shape_of(Step step, const Array *const *in, Array *y) {
    (void)step;
    *y = array_create(ELEMENT_INT64, 1, &in[0]->rank);
    for (int axis = 0; axis < in[0]->rank; axis++)
        y->items[axis] = in[0]->sides[axis];
}

static void range(Step step, const Array *const *in, Array *y) {
    (void)step;
    double start = *in[0]->items, stride = *in[2]->items;
    *y = array_create(in[0]->element, 1, (int[]){(int)ceil((*in[1]->items - start) / stride)});
    for (size_t i = 0; i < y->count; i++)
        y->items[i] = start + (double)i * stride;
}

void onnx_apply(const Exported__Node *node, const Array *const *inputs, Array *outputs) {
    static const struct {
        const char *type;
        void (*apply)(Step step, const Array *const *in, Array *outputs);
    } operators[] = {
        {"Sigmoid", each_item},
        {"Relu", each_item},
        {"LeakyRelu", each_item},
        {"HardSigmoid", each_item},
        {"Softplus", each_item},
        {"Tanh", each_item},
        {"Exp", each_item},
        {"Floor", each_item},
        {"Cast", each_item},
        {"Add", each_pair},
        {"Sub", each_pair},
        {"Mul", each_pair},
        {"Min", each_pair},
        {"Max", each_pair},
        {"Conv", window},
        {"MaxPool", window},
        {"BatchNormalization", normalize},
        {"GlobalAveragePool", average},
        {"ReduceMean", average},
        {"Resize", enlarge},
        {"Pad", enlarge},
        {"Slice", slice},
        {"Split", split},
        {"Concat", concat},
        {"Transpose", transpose},
        {"Reshape", reshape},
        {"Gather", gather},
        {"Shape", shape_of},
        {"Range", range},
    };
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (is(node, operators[i].type)) {
            operators[i].apply(node, inputs, outputs);
            return;
        }
    fail_msg("%s is not one of the operators that docs/export.md lists", node->type);
}
