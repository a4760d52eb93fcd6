#pragma once

#include "device/calls.hpp"

namespace autograd::detail::cpu {

/// Adds to `sums` (n) the product of `x` (k) and the call's one matrix `b`, of float32 or a half type. It reads each
/// weight once, where it lies; BLAS would first pack or widen them all.
void add_vector_product(const MatmulCall& call, const float* x, float* sums);

}  // namespace autograd::detail::cpu
