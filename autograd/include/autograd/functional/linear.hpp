#pragma once

#include "autograd/tensor.hpp"

namespace autograd {

/// `input` (..., in) times the transpose of `weight` (out, in), plus `bias` (out) if it is defined.
[[nodiscard]] Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

/// `matmul` of two matrices.
[[nodiscard]] Tensor mm(const Tensor& input, const Tensor& mat2);

/// `matmul` of two batches of matrices, (B, M, K) and (B, K, N).
[[nodiscard]] Tensor bmm(const Tensor& input, const Tensor& mat2);

}  // namespace autograd
