#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ranges>

#include "autograd/tensor.hpp"

namespace autograd {

struct TensorOptions {
  std::optional<DType> dtype{};  ///< float32 unless the function says otherwise.
  Device device{};
  bool requires_grad = false;
};

namespace detail {
Tensor from_host(const void* values, std::int64_t count, DType dtype, const TensorOptions& options);
}

/// A 1-D copy of a vector, array or span, by default of the same element type.
template <std::ranges::contiguous_range Range>
  requires Element<std::ranges::range_value_t<Range>>
[[nodiscard]] Tensor tensor(const Range& values, const TensorOptions& options = {}) {
  return detail::from_host(std::ranges::data(values), std::ranges::ssize(values),
                           detail::dtype_of<std::ranges::range_value_t<Range>>, options);
}

/// A 1-D tensor of the listed numbers: by default float32 for reals and int64 for integers.
template <Element T>
[[nodiscard]] Tensor tensor(std::initializer_list<T> values, TensorOptions options = {}) {
  options.dtype = options.dtype.value_or(Scalar{T{}}.dtype());
  return detail::from_host(values.begin(), std::ssize(values), detail::dtype_of<T>, options);
}

/// A tensor whose elements are not set.
[[nodiscard]] Tensor empty(const Shape& shape, const TensorOptions& options = {});

/// A tensor filled with `value`, by default of `value.dtype()`. An empty `shape` gives a 0-D tensor.
[[nodiscard]] Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
[[nodiscard]] inline Tensor zeros(const Shape& shape, const TensorOptions& options = {}) {
  return full(shape, 0.0, options);
}
[[nodiscard]] inline Tensor ones(const Shape& shape, const TensorOptions& options = {}) {
  return full(shape, 1.0, options);
}

/// A new tensor with the shape, type, device and memory order of `input`.
[[nodiscard]] Tensor full_like(const Tensor& input, Scalar value);
[[nodiscard]] inline Tensor zeros_like(const Tensor& input) { return full_like(input, 0); }
[[nodiscard]] inline Tensor ones_like(const Tensor& input) { return full_like(input, 1); }

/// 0, 1, ..., `end` - 1, by default int64.
[[nodiscard]] Tensor arange(std::int64_t end, const TensorOptions& options = {});

/// Restarts the random numbers of every device. One seed gives the CPU and the GPU the same numbers, up to rounding.
/// Until it is called the seed is 0.
void manual_seed(std::uint64_t seed);

/// Uniform reals in [0, 1).
[[nodiscard]] Tensor rand(const Shape& shape, const TensorOptions& options = {});

/// Normal reals of mean 0 and variance 1.
[[nodiscard]] Tensor randn(const Shape& shape, const TensorOptions& options = {});

/// Uniform whole numbers in [low, high), or in [0, high); by default int64.
[[nodiscard]] Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
                             const TensorOptions& options = {});
[[nodiscard]] inline Tensor randint(std::int64_t high, const Shape& shape, const TensorOptions& options = {}) {
  return randint(0, high, shape, options);
}

}  // namespace autograd
