// Grouped convolutions. A depthwise one is an op. Any other is a split, a plain convolution for each group, and a
// concat, so pruning may leave each group with widths of its own, except in a darknet model.
#include "nn/blocks/groups.h"

#include "base/memory.h"

#include <strings.h>

enum { MOST_GROUPS = 64 };

typedef struct {
    Attributes window;
    bool bias;
    int filters; // of each
    int inputs[MOST_GROUPS];
} Groups;

static int stated_channels(Builder *builder, Name name, int otherwise) {
    return stated_width(builder, name, 1, 4 * MOST_FILTERS, otherwise);
}

// The activation stays beside the bias, which is how the pad pass keeps a sigmoid's padding at zero.
static int build_group(Builder *builder, const Groups *groups, int x, int index) {
    int y = build_conv(builder, name_of("conv.%d", index), x, groups->filters, groups->window, groups->bias);
    return groups->bias ? build_activation(builder, builder->activation, y) : y;
}

// A split has few parts, so many groups make a tree.
static int build_range(Builder *builder, const Groups *groups, int x, int first, int end) { // NOLINT(misc-no-recursion)
    if (end - first == 1)
        return build_group(builder, groups, x, first);
    int step = end - first > MOST_OPERANDS ? MOST_OPERANDS : 1, count = DIVIDE_UP(end - first, step);
    int widths[MOST_OPERANDS] = {0}, parts[MOST_OPERANDS];
    for (int group = first; group < end; group++)
        widths[(group - first) / step] += groups->inputs[group];
    Attributes attributes = {.groups = builder->darknet ? end - first : 0};
    build_split(builder, attributes, x, widths, count, parts);
    for (int i = 0; i < count; i++)
        parts[i] = build_range(builder, groups, parts[i], first + i * step, LESSER(first + (i + 1) * step, end));
    return build_op(builder, OP_CONCAT, attributes, parts, count);
}

static int build_groups(Builder *builder, int x, int filters, int count, Attributes window, bool bias) {
    int channels = width_of(builder, x);
    if (count > MOST_GROUPS)
        builder_fail(builder,
                     "groups= is at most %d, unless it equals both the filters (%d) and the input's channels (%d)",
                     MOST_GROUPS, filters, channels);
    else if (filters % count || (channels % count && !stated_channels(builder, name_of("conv.0.inputs"), 0)))
        builder_fail(builder, "groups=%d must divide both the filters (%d) and the input's channels (%d)", count,
                     filters, channels);
    if (builder->failed)
        return NONE;
    Groups groups = {.window = window, .bias = bias, .filters = filters / count};
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += groups.inputs[i] = stated_channels(builder, name_of("conv.%d.inputs", i), GREATER(1, channels / count));
    if (sum != channels)
        builder_fail(builder, "[widths] gives its groups %d inputs in all, but there are %d", sum, channels);
    return build_range(builder, &groups, x, 0, count);
}

int read_groups(Builder *builder) {
    const Entry *entry = cfg_entry(builder->section, "groups");
    return entry && strcasecmp(entry->value, "depthwise") == 0 ? GROUPS_DEPTHWISE
                                                               : read_integer(builder, "groups", 1, MOST_FILTERS, 1);
}

// Darknet's way to say depthwise is groups= equal to filters=, which the width multiple or pruning may since have
// changed.
static bool is_depthwise(Builder *builder, int groups, int filters, int channels) {
    bool alike = groups == read_integer(builder, "filters", 1, MOST_FILTERS, 0) || groups == filters;
    return groups == GROUPS_DEPTHWISE || (alike && !stated_channels(builder, name_of("conv.0.inputs"), 0) &&
                                          (filters == channels || stated_channels(builder, name_of("conv"), 0)));
}

static int build_grouped(Builder *builder, int x, int groups, Attributes window, bool normalized) {
    int channels = width_of(builder, x), y;
    bool follows_input = groups == GROUPS_DEPTHWISE && !cfg_entry(builder->section, "filters");
    int filters = follows_input ? channels : read_filters(builder);
    if (window.deformable)
        builder_fail(builder, "a deformable convolution cannot have groups=");
    if (is_depthwise(builder, groups, filters, channels)) {
        filters = stated_channels(builder, name_of("conv"), filters);
        if (filters != channels)
            builder_fail(builder, "a depthwise convolution has as many filters as its input has channels, %d, not %d",
                         channels, filters);
        y = build_depthwise(builder, name_of("conv"), x, window, !normalized);
    } else {
        y = build_groups(builder, x, filters, groups, window, !normalized);
        if (!normalized)
            return y;
    }
    return build_activation(builder, builder->activation, normalized ? build_batchnorm(builder, name_of("bn"), y) : y);
}

int build_convolution(Builder *builder, int x, int groups, Attributes window, bool normalized) {
    if (groups != 1)
        return build_grouped(builder, x, groups, window, normalized);
    int filters = read_filters(builder);
    if (normalized)
        return build_strided_unit(builder, (Name){""}, x, filters, window);
    return build_activation(builder, builder->activation,
                            build_conv(builder, name_of("conv"), x, filters, window, true));
}
