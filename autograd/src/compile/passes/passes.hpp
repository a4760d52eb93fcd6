// The rewrites of a trace. Each matches patterns of ops, and leaves a trace that gives the same results.
#pragma once

#include "compile/rewriter.hpp"

namespace autograd::detail {

/// Runs every pass, in order.
Trace rewrite(Trace trace);

namespace passes {

/// Removes the steps whose results nothing uses.
void remove_dead_steps(Rewriter& trace);

/// Moves to the prologue the elementwise steps whose operands the trace never changes.
void hoist_invariants(Rewriter& trace);

}  // namespace passes
}  // namespace autograd::detail
