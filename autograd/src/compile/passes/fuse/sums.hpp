// Sums that would each need a pass over the data, rewritten so that they can share one.
#pragma once

#include "compile/rewriter.hpp"

namespace autograd::detail::passes {

/// Moves the sums of step `second` into the pass of step `first`, where they wait for its sums or go over other
/// dimensions. Says whether it could.
bool share_pass(Rewriter& trace, StepId first, StepId second);

}  // namespace autograd::detail::passes
