// The rewrites of a trace. Each matches patterns of ops, and leaves a trace that gives the same results.
#pragma once

#include "compile/rewriter.hpp"

namespace autograd::detail {

/// Runs every pass, in order.
Trace rewrite(Trace trace);

namespace passes {

/// Gives an elementwise step that overwrites a whole temporary a new one to write, so that later passes see values.
void undo_changes_in_place(Rewriter& trace);

/// Lets the readers of a copy read the original, if neither changes.
void remove_copies(Rewriter& trace);

/// Removes the steps whose results nothing uses.
void remove_dead_steps(Rewriter& trace);

/// Makes one step of a convolution, its bias, a batch norm with running statistics, a residual and a ReLU.
void fold_batch_norms(Rewriter& trace);

/// Gives a convolution of fewer than eight input channels, and its filter's gradient, a form that tensor cores take, if
/// `pays` holds for its images.
void widen_few_channels_if(Rewriter& trace, bool (*pays)(const Layout& images));

/// Does that for half types on a GPU.
void widen_few_channels(Rewriter& trace);

/// Gives a layer or RMS norm the addition before it and the conversion after it.
void fuse_row_norms(Rewriter& trace);

/// Gives such a norm's gradient the conversions around it, the other gradient that is added to its own, and the sum
/// over the rows that the bias of an earlier layer needs.
void fuse_row_norm_gradients(Rewriter& trace);

/// Gives a matrix product of a half type the GELU after it, or GELU's gradient and the bias gradient.
void fuse_gelus(Rewriter& trace);

/// Has products and sums of a half type give float32 where they are only converted to it, as gradients of weights are.
void widen_results(Rewriter& trace);

/// Removes the `cat` of attention's three gradients where they already lie side by side.
void join_attention_gradients(Rewriter& trace);

/// Adds an embedding's gradient straight to the one that its weight already has.
void accumulate_embedding_gradients(Rewriter& trace);

/// Makes one op of a cross-entropy over many classes and its gradient, so that the logits are read once.
void fuse_cross_entropy(Rewriter& trace);

/// Splits a training batch norm into its statistics and one map that takes in the add and the ReLU after it.
void fuse_batch_norm_forward(Rewriter& trace);

/// Splits a batch norm's gradient likewise.
void split_batch_norm_backward(Rewriter& trace);

/// Moves a max pooling before the split batch norm and the ReLU that it follows.
void pool_before_batch_norms(Rewriter& trace);

/// Has the split gradient take in the sum of two gradients and ReLU's gradient, for which the forward map saves a bit
/// of each element.
void fuse_batch_norm_backward(Rewriter& trace);

/// Does in the same steps the gradients of two batch norms whose results were added.
void pair_batch_norm_gradients(Rewriter& trace);

/// For a ReLU that follows a batch norm directly, works out its mask and its result again in place of keeping them.
void recompute_batch_norm_outputs(Rewriter& trace);

/// Has a large float16 convolution on a GPU sum its result for the batch norm after it.
void fuse_convolution_statistics(Rewriter& trace);

/// Moves to the prologue the elementwise steps and re-layouts whose operands the trace never changes.
void hoist_invariants(Rewriter& trace);

/// Has the optimizer write the half-precision copies of the weights, whose conversions move to the prologue.
void keep_half_weights(Rewriter& trace);

/// Makes one generated kernel of each chain of elementwise steps, and one of the steps that count.
void fuse_elementwise(Rewriter& trace);

/// Has the gradient of a cross-entropy overwrite logits that nothing reads afterwards. Patterns take a buffer to have
/// one writer, so it comes after them.
void reuse_logits(Rewriter& trace);

/// Moves to the prologue a conversion that is an argument's only reader, which spares the argument's copy.
void convert_arguments_directly(Rewriter& trace);

/// Puts filter gradients, which only the optimizer waits for, on the side lane.
void overlap_filter_gradients(Rewriter& trace);

/// Starts each collective as soon as its operand is ready, on the communication lane.
void overlap_collectives(Rewriter& trace);

}  // namespace passes
}  // namespace autograd::detail
