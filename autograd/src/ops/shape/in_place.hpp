#pragma once

#include "ops/elementwise/pointwise.hpp"

namespace autograd::detail {

/// Whether a change to `target` that reads `operands` must be recorded for backward.
bool records_change(std::string_view op, const Tensor& target, std::span<const Operand> operands);

/// Writes `function` of `operands`, which may include `target`, over `target`, and returns that. Errors name `op`.
Tensor update(std::string_view op, const Tensor& target, Function function, std::vector<Operand> operands);

}  // namespace autograd::detail
