#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// Whether any of the tensors that are defined holds a NaN. It reads them on the host.
bool has_nan(TensorSpan tensors);

/// Throws if `op` wrote a NaN. Auxiliary outputs may hold anything.
void require_no_nan(const Op& op, TensorSpan inputs, TensorSpan outputs, const std::vector<Result>& results);

}  // namespace autograd::detail
