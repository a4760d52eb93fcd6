#pragma once

#include "ops/reduce/row_norm.hpp"

namespace autograd::detail {

/// Normalises the `groups` of (N, C, ...) that are the rows of `norm`, and keeps the input's order in memory. The
/// weight and the bias are optional, and of the compute type.
Tensor normalize_groups(const RowNorm& norm, std::int64_t groups, const Tensor& x, const Tensor& weight,
                        const Tensor& bias);

}  // namespace autograd::detail
