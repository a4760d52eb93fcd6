// Fusion moves work, and so changes how long tensors live. These are the moves that cost too much memory.
#pragma once

#include "compile/rewriter.hpp"

namespace autograd::detail::passes {

/// Whether step `id`, if it read `inputs` in place of a result of `spared` bytes, would keep far more memory alive than
/// it works on, while another large tensor is made. A running sum would otherwise hold all of its terms, and a list of
/// means all that they are taken of.
bool would_hoard(const Rewriter& trace, StepId id, const std::vector<Value>& inputs, std::int64_t spared);

/// Whether step `second`, to join `first`, would store a large result long before its time. That would undo a
/// checkpoint.
bool would_hurry(const Rewriter& trace, StepId first, StepId second);

}  // namespace autograd::detail::passes
