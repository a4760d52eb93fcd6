/// @file
/// Elementwise functions broadcast their operands and promote their types as PyTorch does. At least one operand is a
/// tensor, and all tensors are on one device.
#pragma once

#include <cstdint>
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
/// Python's `//` and `%`: the remainder has the sign of `b`. An integer divided by zero gives 0 in both.
[[nodiscard]] Tensor floor_divide(const Operand& a, const Operand& b);
[[nodiscard]] Tensor remainder(const Operand& a, const Operand& b);
[[nodiscard]] Tensor pow(const Operand& base, const Operand& exponent);
[[nodiscard]] Tensor maximum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor minimum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor clamp(const Tensor& input, const ClampOptions& options);
[[nodiscard]] inline Tensor clamp(const Tensor& input, Scalar min, Scalar max) { return clamp(input, {min, max}); }
[[nodiscard]] inline Tensor abs(const Tensor& input) { return input.abs(); }
[[nodiscard]] inline Tensor sign(const Tensor& input) { return input.sign(); }
[[nodiscard]] inline Tensor floor(const Tensor& input) { return input.floor(); }
[[nodiscard]] inline Tensor ceil(const Tensor& input) { return input.ceil(); }
[[nodiscard]] inline Tensor round(const Tensor& input) { return input.round(); }  ///< Halves go to the even neighbour.
[[nodiscard]] inline Tensor square(const Tensor& input) { return input.square(); }
[[nodiscard]] inline Tensor relu(const Tensor& input) { return input.relu(); }
/// @}

/// @name Real functions
/// Integers give float32.
/// @{
[[nodiscard]] inline Tensor reciprocal(const Tensor& input) { return input.reciprocal(); }
[[nodiscard]] inline Tensor exp(const Tensor& input) { return input.exp(); }
[[nodiscard]] inline Tensor expm1(const Tensor& input) { return input.expm1(); }
[[nodiscard]] inline Tensor log(const Tensor& input) { return input.log(); }
[[nodiscard]] inline Tensor log1p(const Tensor& input) { return input.log1p(); }
[[nodiscard]] inline Tensor sqrt(const Tensor& input) { return input.sqrt(); }
[[nodiscard]] inline Tensor rsqrt(const Tensor& input) { return input.rsqrt(); }
[[nodiscard]] inline Tensor sin(const Tensor& input) { return input.sin(); }
[[nodiscard]] inline Tensor cos(const Tensor& input) { return input.cos(); }
[[nodiscard]] inline Tensor tanh(const Tensor& input) { return input.tanh(); }
[[nodiscard]] inline Tensor erf(const Tensor& input) { return input.erf(); }
[[nodiscard]] inline Tensor sigmoid(const Tensor& input) { return input.sigmoid(); }
/// `start + weight * (end - start)`, exact at both ends.
[[nodiscard]] Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);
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
[[nodiscard]] Tensor logical_xor(const Tensor& a, const Tensor& b);
[[nodiscard]] inline Tensor logical_not(const Tensor& input) { return input.logical_not(); }
[[nodiscard]] inline Tensor isnan(const Tensor& input) { return input.isnan(); }
[[nodiscard]] inline Tensor isinf(const Tensor& input) { return input.isinf(); }
[[nodiscard]] inline Tensor isfinite(const Tensor& input) { return input.isfinite(); }
/// @}

/// @name Operators on masks
/// They take boolean tensors only.
/// @{
[[nodiscard]] Tensor operator&(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator|(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator^(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator~(const Tensor& input);
/// @}

/// `input` where the boolean `condition` holds, and `other` elsewhere.
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& input, const Operand& other);

/// `value`, a number or a 0-D tensor, where the boolean `mask` holds, and `input` elsewhere. It has `input`'s type.
[[nodiscard]] Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);

/// Whether two tensors have the same shape and equal elements. Waits for the GPU.
[[nodiscard]] bool equal(const Tensor& a, const Tensor& b);

/// The options of `isclose` and `allclose`.
struct AllcloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// Where |input - other| <= atol + rtol * |other|.
[[nodiscard]] Tensor isclose(const Tensor& input, const Tensor& other, AllcloseOptions options = {});

/// Whether |input - other| <= atol + rtol * |other| everywhere. Waits for the GPU.
[[nodiscard]] bool allclose(const Tensor& input, const Tensor& other, AllcloseOptions options = {});

/// The matrix product of the last two dimensions, broadcast over the others. A 1-D operand is a vector. Both are of
/// one floating-point type.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);

/// Joins tensors that agree in every size but that of `dim`.
[[nodiscard]] Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
[[nodiscard]] Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

/// What `pad` adds: a value, the mirror image without the edge, the edge, or the opposite end.
enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

/// The options of `pad`.
struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< For `constant`.
};

/// Adds `padding[0]` elements before and `padding[1]` after the last dimension, the next pair to the one before it, and
/// so on. A negative number removes elements.
[[nodiscard]] Tensor pad(const Tensor& input, const Shape& padding, const PadOptions& options = {});

/// The options of `searchsorted`.
struct SearchsortedOptions {
  bool right = false;  ///< Count equal elements too.
};

/// For each of `values` (..., M), the int64 count of smaller elements in its row of `sorted` (..., N). A 1-D `sorted`
/// serves values of any shape.
[[nodiscard]] Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchsortedOptions options = {});

}  // namespace autograd
