#include "tests/support/engines.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { MOST_CALLS = 2048, TANGLED_LAYERS = 14 };

static Call spied[MOST_CALLS];
static int spied_count;
static Context context_seen;
static Device plain;

void require(bool ok, const Error *error) {
    if (!ok) {
        fail_msg("%s", error->message);
        abort();
    }
}

static bool all_but_convolutions(OpKind kind) {
    return kind != OP_CONV && kind != OP_CONV_INPUT_GRADIENT && kind != OP_CONV_WEIGHT_GRADIENT;
}

static void check_view(const Device *device, const Call *call, View view) {
    assert_true(view.stride == view.shape.channels || device->takes_row_stride(call->kind));
    if (view.type == TYPE_U8)
        return;
    assert_int_equal(view.shape.channels % device->channel_multiple, 0);
    assert_int_equal(view.stride % device->channel_multiple, 0);
    assert_int_equal((uintptr_t)view.data % (device->channel_multiple * type_size(view.type)), 0);
}

static Program *check_and_compile(Device *device, const Context *context, const Call *calls, int count, Error *error) {
    if (calls[0].kind == OP_PIXELS)
        spied_count = 0;
    context_seen = *context;
    for (const Call *call = calls; call < calls + count; call++) {
        assert_true(call->kind != OP_CONCAT && call->kind != OP_SPLIT && spied_count < MOST_CALLS);
        assert_true(call->kind != OP_CONV || device->conv_activates ||
                    call->attributes.activation == ACTIVATION_LINEAR);
        for (int i = 0; i < call->input_count; i++)
            check_view(device, call, call->inputs[i]);
        for (int i = 0; i < call->output_count; i++)
            check_view(device, call, call->outputs[i]);
        spied[spied_count++] = *call;
    }
    return plain.compile(device, context, calls, count, error);
}

Device *spy_open(bool fussy) {
    Device *device = reference_open();
    plain = *device;
    device->compile = check_and_compile;
    if (fussy) {
        device->channel_multiple = 8;
        device->conv_activates = device->takes_integers = false;
        device->takes_row_stride = all_but_convolutions;
    }
    return device;
}

const Call *spied_calls(void) {
    return spied;
}

Context spied_context(void) {
    return context_seen;
}

// Calls may know a tensor only by its slices, as when a concat is split again.
static View widened(const Graph *graph, View view, int own, int tensor) {
    for (; own != NONE && own != tensor; own = graph->tensors[own].parent)
        view.data = (char *)view.data - graph->tensors[own].channel * type_size(view.type);
    view.shape = graph->tensors[tensor].shape;
    return own == tensor ? view : (View){0};
}

View spied_view(const Engine *engine, int tensor) {
    const Graph *graph = engine_graph(engine);
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = &graph->nodes[index];
        View view = {0};
        for (int i = 0; !view.data && i < node->input_count; i++)
            view = widened(graph, spied[index].inputs[i], node->inputs[i], tensor);
        for (int i = 0; !view.data && i < node->output_count; i++)
            view = widened(graph, spied[index].outputs[i], node->outputs[i], tensor);
        if (view.data)
            return view;
    }
    fail_msg("no call has tensor %d", tensor);
    abort();
}

Model *scrambled_model(const char *text) {
    Error error;
    Cfg *cfg = cfg_parse(text, "test.cfg", &error);
    Model *model = cfg ? model_build(cfg, 2, NULL, &error) : NULL;
    cfg_free(cfg);
    require(model, &error);
    selftest_scramble(model);
    return model;
}

Model *pruned_model(void) {
    Error error;
    Model *model =
        selftest_model("[widths]\nstem.conv=5\ndown4.conv=11\nstage4.cv1.conv=7\nstage4.m.0.cv1.conv=1\n"
                       "stage4.m.0.cv2.conv=7\nstage4.m.1.cv2.conv=7\nstage4.cv2.conv=3\nstage4.cv3.conv=13\n"
                       "down8.conv=17\npool8.cv1.conv=9\nlateral8.conv=10\nout4.cv2.conv=2\nout8.cv3.conv=19\n",
                       2, &error);
    require(model, &error);
    return model;
}

typedef struct {
    Random random;
    FILE *text;
    int count, strides[TANGLED_LAYERS], channels[TANGLED_LAYERS];
    char widths[8192];
} Tangle;

// Uneven, as pruning leaves them. Returns their filters in all.
static int add_tangled_groups(Tangle *tangle, int inputs) {
    int count = inputs >= 12 && random_below(&tangle->random, 2) ? 12 : inputs >= 3 ? 3 : 2, filters = 0;
    fprintf(tangle->text, "groups=%d\n", count);
    for (int group = 0; group < count; group++) {
        int own = 1 + random_below(&tangle->random, count > 3 ? 2 : 3);
        size_t used = strlen(tangle->widths);
        snprintf(tangle->widths + used, sizeof tangle->widths - used, "layer%d.conv.%d=%d\nlayer%d.conv.%d.inputs=%d\n",
                 tangle->count, group, own, tangle->count, group,
                 inputs * (group + 1) / count - inputs * group / count);
        filters += own;
    }
    return filters;
}

static void add_tangled_conv(Tangle *tangle, int stride) {
    static const char *const activations[] = {"linear", "silu", "relu", "leaky", "hardswish", "sigmoid"};
    static const int widths[] = {3, 5, 8};
    int layer = tangle->count,
        size = layer ? 1 + 2 * random_below(&tangle->random, 2) : 2 + random_below(&tangle->random, 5);
    int normalise = random_below(&tangle->random, 4) > 0;
    fprintf(tangle->text, "[conv]\nfilters=24\nsize=%d\nstride=%d\npad=%d\nbatch_normalize=%d\nactivation=%s\n", size,
            stride, (size - 1) / 2, normalise, activations[random_below(&tangle->random, COUNT_OF(activations))]);
    enum { DEFORMABLE, DEPTHWISE, GROUPED, VARIANTS = 5 };
    int variant = random_below(&tangle->random, VARIANTS);
    tangle->strides[layer] *= stride;
    if (layer && variant == GROUPED) {
        tangle->channels[layer] = add_tangled_groups(tangle, tangle->channels[layer]);
        return;
    }
    if (layer && variant == DEPTHWISE)
        fputs("groups=24\n", tangle->text);
    else
        tangle->channels[layer] = widths[random_below(&tangle->random, COUNT_OF(widths))];
    fprintf(tangle->text, "deformable=%d\n", variant == DEFORMABLE);
    size_t used = strlen(tangle->widths);
    snprintf(tangle->widths + used, sizeof tangle->widths - used, "layer%d.conv=%d\n", layer, tangle->channels[layer]);
}

// Goes on with from=, by layers that fit the first, which may be among them again.
static void add_tangled_inputs(Tangle *tangle, int first, bool joined) {
    for (int more = 1 + random_below(&tangle->random, 3); more;) {
        int other = random_below(&tangle->random, tangle->count);
        if (tangle->strides[other] != tangle->strides[first] ||
            (!joined && tangle->channels[other] != tangle->channels[first]))
            continue;
        fprintf(tangle->text, ",%d", other);
        tangle->channels[tangle->count] += joined ? tangle->channels[other] : 0;
        more--;
    }
}

static void add_tangled_layer(Tangle *tangle) {
    enum { CONV, HALVE = 2, CONCAT, SHORTCUT = 5, MAXPOOL = 7, SE, CA, C3, DEFORMABLE_C3, CSP, SPPF, SPP, KINDS };
    static const char *const sections[KINDS] = {
        [CONCAT] = "[concat]\n",
        [CONCAT + 1] = "[concat]\n",
        [SHORTCUT] = "[shortcut]\n",
        [SHORTCUT + 1] = "[shortcut]\n",
        [MAXPOOL] = "[maxpool]\nsize=3\n",
        [SE] = "[se]\nreduction=2\n",
        [CA] = "[ca]\n",
        [C3] = "[c3]\nfilters=8\n",
        [DEFORMABLE_C3] = "[c3]\nfilters=8\ndeformable=1\n",
        [CSP] = "[csp]\nfilters=8\n",
        [SPPF] = "[sppf]\nfilters=8\nsize=3\n",
        [SPP] = "[spp]\nfilters=8\nsizes=3,5\n",
    };
    int layer = tangle->count, kind = layer < 2 ? HALVE : random_below(&tangle->random, KINDS);
    int from = layer < 2 ? 0 : layer - 1 - random_below(&tangle->random, LESSER(layer, 3));
    tangle->strides[layer] = layer ? tangle->strides[from] : 1;
    tangle->channels[layer] = kind >= C3 ? 8 : tangle->channels[from];
    if (kind == HALVE && tangle->strides[layer] == 4) {
        fputs("[upsample]\n", tangle->text);
        tangle->strides[layer] = 2;
    } else if (kind == HALVE && random_below(&tangle->random, 6) == 0) {
        fputs("[focus]\nfilters=8\n", tangle->text);
        tangle->strides[layer] *= 2;
        tangle->channels[layer] = 8;
    } else if (kind <= HALVE) {
        add_tangled_conv(tangle, kind == HALVE ? 2 : 1);
    } else {
        fputs(sections[kind], tangle->text);
    }
    if (layer)
        fprintf(tangle->text, "from=%d", from);
    if (kind >= CONCAT && kind < MAXPOOL)
        add_tangled_inputs(tangle, from, kind < SHORTCUT);
    fprintf(tangle->text, "\nname=layer%d\n", tangle->count++);
}

Model *tangled_model(int seed) {
    char *text = NULL;
    size_t size;
    Tangle tangle = {.random = random_stream(seed, 0), .text = open_memstream(&text, &size)};
    fputs("[net]\nsize=16\n", tangle.text);
    int last[5] = {0}; // by stride
    while (tangle.count < TANGLED_LAYERS) {
        add_tangled_layer(&tangle);
        last[tangle.strides[tangle.count - 1]] = tangle.count - 1;
    }
    fprintf(tangle.text, "[yolo]\nfrom=%d,%d\nanchors=3,4, 7,6\n[widths]\n%s", last[2], last[4], tangle.widths);
    fclose(tangle.text);
    Model *model = scrambled_model(text);
    free(text);
    return model;
}

void freeze_layer(Model *model, const char *name) {
    for (int i = 0; i < model->graph.parameter_count; i++) {
        Parameter *parameter = &model->graph.parameters[i];
        parameter->frozen |= text_starts_with(parameter->name, name) && parameter->name[strlen(name)] == '.';
    }
}

int watch_layers(const Model *model, int step, int *watched) {
    int count = 0;
    const Graph *graph = &model->graph;
    for (int tensor = 0, layer = 0; tensor < graph->tensor_count && count < MOST_WATCHED; tensor++)
        if (*graph->tensors[tensor].name && !graph->nodes[graph_producer(graph, tensor)].attributes.precise &&
            ++layer % step == 0)
            watched[count++] = tensor;
    return count;
}
