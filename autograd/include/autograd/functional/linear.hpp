#pragma once

#include "autograd/tensor.hpp"

namespace autograd {

/// `input` (..., in) times the transpose of `weight` (out, in), plus `bias` (out) if it is defined.
[[nodiscard]] Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace autograd
