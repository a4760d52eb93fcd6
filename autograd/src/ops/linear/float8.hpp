#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// x w' + bias, with all three products of both passes in FP8. `x` (rows, in) and `bias`, which may be undefined, are
/// of the result's half type. `w` (out, in) may be float32. All sizes are positive multiples of 16.
Tensor float8_linear(const Tensor& x, const Tensor& w, const Tensor& bias);

}  // namespace autograd::detail
