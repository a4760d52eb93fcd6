// The rewrites of a trace. Each matches patterns of ops, and leaves a trace that gives the same results.
#pragma once

#include "compile/rewriter.hpp"

namespace autograd::detail {

/// Runs every pass, in order.
Trace rewrite(Trace trace);

namespace passes {

/// Removes the steps whose results nothing uses.
void remove_dead_steps(Rewriter& trace);

/// Gives a convolution of fewer than eight input channels, and its filter's gradient, a form that tensor cores take.
void widen_few_channels(Rewriter& trace);

/// Makes one step of a convolution, its bias, a batch norm with running statistics, a residual and a ReLU.
void fold_batch_norms(Rewriter& trace);

/// Moves to the prologue the elementwise steps and re-layouts whose operands the trace never changes.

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

/// Moves to the prologue the elementwise steps whose operands the trace never changes.
void hoist_invariants(Rewriter& trace);

}  // namespace passes
}  // namespace autograd::detail
