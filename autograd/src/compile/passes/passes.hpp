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
void hoist_invariants(Rewriter& trace);

}  // namespace passes
}  // namespace autograd::detail
