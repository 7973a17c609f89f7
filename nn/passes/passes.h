// Rewrites of a copy of a model's graph, in the order in which nn/plan.c applies them.
// Those that reshape parameters keep each value's origin, so the model's own layout never changes.
#pragma once
#include "nn/backend/backend.h"
#include "nn/model.h"

// Makes every BN use its batch's statistics. A positive momentum replaces the nodes' own.
void use_batch_statistics(Graph *graph, float momentum);

// A convolution and the BN after it, as they are in the model's graph.
typedef struct {
    Node conv, norm;
} Fold;

// Replaces each such BN with a bias, held where its beta was. The caller frees the list.
Fold *fold_batchnorms(Graph *graph, int *count);
// Changes values, in the model's layout, to match.
void fold_values(const Graph *model_graph, const Fold *folds, int count, float *values);

// Turns a stride-2 stem with an even window into a stride-1 one on 2x2 blocks of pixels.
void gather_stem(Graph *graph);

// Pads every run of channels to a multiple, with channels that are zero and stay zero in training.
bool pad_channels(Graph *graph, int multiple, Error *error);

// Turns each deformable convolution into a sampling and a 1x1 convolution. Shapes must be settled.
void split_deformable_convs(Graph *graph);

// Joins BN or bias, activation and residual into one node.
void fuse_pointwise(Graph *graph);
// Moves a bias, an activation and a residual into the convolution before them.
void fuse_into_convs(Graph *graph);
// Lets gradient kernels sum their incoming gradients as they read them.
void fuse_gradient_sums(Graph *graph);

// Makes the convolutions that `model` has calibrated run in int8, and the tensors between them u8. Returns, for each
// tensor so far, NULL or the spreads that its bytes stand for; the caller frees each, and the list. Shapes must be
// settled.
Spread **quantize_convs(Graph *graph, const Model *model);
// Changes values, in the graph's own layout, to match. Weights become whole numbers no larger than `largest_weight`.
void quantize_values(const Graph *graph, Spread *const *spreads, int largest_weight, float *values);

// Runs two convolutions with one input and one geometry as one. Shapes must be settled.
void merge_siblings(Graph *graph);

// Removes nodes on which no kept tensor, gradient or statistic depends.
void drop_dead_nodes(Graph *graph);

// Replaces concats and splits with slices, and with copies where a kernel takes no row stride or `views` is false.
void alias_slices(Graph *graph, const Device *device, bool views);

// Gives parameters their offsets, group by group, and fills the context's bounds.
void lay_out_parameters(Graph *graph, Context *context);

// Has a team sum the gradients, a bucket at a time, each as soon as it is written. Parameters must be laid out.
void sum_gradients_in_buckets(Graph *graph, const Context *context);

// Gives tensors their addresses, and returns the arena's size. With `repeat_backward`, the backward nodes can run
// again without the forward ones. A weight gradient's inputs live `lag` nodes longer.
size_t plan_memory(Graph *graph, bool reuse, bool repeat_backward, int lag);

// The tensor that owns this one's memory, and this one's first channel in it.
int tensor_root(const Graph *graph, int tensor, int *channel);
