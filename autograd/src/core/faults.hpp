#pragma once

#include "core/check.hpp"
#include "kernels/queue.hpp"

namespace autograd::detail {

/// Throws the error for an index out of range, in the same words for every device.
[[noreturn]] inline void raise(const kernels::IndexFault& fault) {
  const bool is_label = fault.source == kernels::IndexFault::label;
  fail(is_label ? "cross_entropy" : "index_select", "{} {} is out of range [0, {})", is_label ? "label" : "index",
       fault.value, fault.bound);
}

}  // namespace autograd::detail
