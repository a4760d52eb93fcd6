// Elementwise functions broadcast their operands and promote their types as PyTorch does. At least one operand is a
// tensor, and all tensors are on one device.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd {

/// @name Arithmetic
/// Division of integers gives float32.
/// @{
[[nodiscard]] Tensor operator-(const Tensor& input);
[[nodiscard]] Tensor operator+(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator-(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator*(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator/(const Operand& a, const Operand& b);
[[nodiscard]] Tensor pow(const Operand& base, const Operand& exponent);
[[nodiscard]] Tensor maximum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor minimum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor clamp(const Tensor& input, const ClampOptions& options);
[[nodiscard]] Tensor abs(const Tensor& input);
[[nodiscard]] Tensor sign(const Tensor& input);
[[nodiscard]] Tensor relu(const Tensor& input);
/// @}

/// @name Real functions
/// Integers give float32.
/// @{
[[nodiscard]] Tensor exp(const Tensor& input);
[[nodiscard]] Tensor log(const Tensor& input);
[[nodiscard]] Tensor sqrt(const Tensor& input);
[[nodiscard]] Tensor sin(const Tensor& input);
[[nodiscard]] Tensor cos(const Tensor& input);
[[nodiscard]] Tensor tanh(const Tensor& input);
[[nodiscard]] Tensor sigmoid(const Tensor& input);
/// @}

/// @name Comparisons and logic
/// Each gives a boolean tensor.
/// @{
[[nodiscard]] Tensor operator==(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator!=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor logical_and(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_or(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_not(const Tensor& input);
/// @}

/// `input` where the boolean `condition` holds, and `other` elsewhere.
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& input, const Operand& other);

/// Whether two tensors have the same shape and equal elements. Waits for the GPU.
[[nodiscard]] bool equal(const Tensor& a, const Tensor& b);

struct AllcloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// Whether |input - other| <= atol + rtol * |other| everywhere. Waits for the GPU.
[[nodiscard]] bool allclose(const Tensor& input, const Tensor& other, AllcloseOptions options = {});

/// The matrix product of the last two dimensions, broadcast over the others. A 1-D operand is a vector. Both are of
/// one floating-point type.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);

/// Joins tensors that agree in every size but that of `dim`.
[[nodiscard]] Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
[[nodiscard]] Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

}  // namespace autograd
