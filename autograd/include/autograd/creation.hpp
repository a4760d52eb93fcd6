#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <type_traits>
#include <vector>

#include "autograd/error.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// The type and device of a new tensor, and whether it requires grad.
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

/// A matrix of the listed rows, with the same defaults. Throws InvalidArgument if their lengths differ.
template <Element T>
[[nodiscard]] Tensor tensor(std::initializer_list<std::initializer_list<T>> rows, const TensorOptions& options = {}) {
  const std::int64_t columns = rows.size() == 0 ? 0 : std::ssize(*rows.begin());
  std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values;
  for (const std::initializer_list<T>& row : rows) {
    if (std::ssize(row) != columns) {
      throw InvalidArgument(fmt::format("tensor: expected rows of one length, got {} and {}", columns, row.size()));
    }
    for (const T value : row) values.push_back(value);
  }
  const Tensor matrix = tensor(values, {options.dtype.value_or(Scalar{T{}}.dtype()), options.device});
  return matrix.view({std::ssize(rows), columns}).detach().requires_grad_(options.requires_grad);
}

/// The options of `from_blob`.
struct FromBlobOptions {
  std::optional<Shape> strides{};  ///< In elements, none negative; row-major by default.
  DType dtype = float32;
  Device device{};                      ///< Where the memory is.
  std::shared_ptr<const void> owner{};  ///< Held for as long as the tensor or a view of it lives.
};

/// A tensor over the caller's memory, which is not copied. Without an `owner` the memory must outlive the tensor, its
/// views and the work that is queued on them. Changes that are not made through the tensor escape its version counter.
[[nodiscard]] Tensor from_blob(void* data, const Shape& shape, const FromBlobOptions& options = {});

/// A tensor whose elements are not set.
[[nodiscard]] Tensor empty(const Shape& shape, const TensorOptions& options = {});

/// A tensor filled with `value`, by default of `value.dtype()`. An empty `shape` gives a 0-D tensor.
[[nodiscard]] Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});

/// A tensor filled with 0.
[[nodiscard]] inline Tensor zeros(const Shape& shape, const TensorOptions& options = {}) {
  return full(shape, 0.0, options);
}

/// A tensor filled with 1.
[[nodiscard]] inline Tensor ones(const Shape& shape, const TensorOptions& options = {}) {
  return full(shape, 1.0, options);
}

/// A 0-D tensor: by default float32 for a real and int64 for an integer.
template <class T>
  requires std::is_arithmetic_v<T>
[[nodiscard]] Tensor tensor(T value, const TensorOptions& options = {}) {
  return full({}, value, options);
}

/// How a new tensor differs from the one that it is like.
struct LikeOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  bool requires_grad = false;
};

/// @name Like another tensor
/// They have the shape and memory order of `input`, and by default its type and device.
/// @{
[[nodiscard]] Tensor empty_like(const Tensor& input, const LikeOptions& options = {});
[[nodiscard]] Tensor full_like(const Tensor& input, Scalar value, const LikeOptions& options = {});
[[nodiscard]] Tensor zeros_like(const Tensor& input, const LikeOptions& options = {});
[[nodiscard]] Tensor ones_like(const Tensor& input, const LikeOptions& options = {});
[[nodiscard]] Tensor rand_like(const Tensor& input, const LikeOptions& options = {});
[[nodiscard]] Tensor randn_like(const Tensor& input, const LikeOptions& options = {});
/// @}

/// `start`, `start + step`, ... up to but not including `end`: by default int64 if all three are integers.
[[nodiscard]] Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});
/// With a step of 1.
[[nodiscard]] inline Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {}) {
  return arange(start, end, 1, options);
}
/// From 0, with a step of 1.
[[nodiscard]] inline Tensor arange(Scalar end, const TensorOptions& options = {}) { return arange(0, end, 1, options); }

/// `steps` evenly spaced numbers from `start` to `end`, both included.
[[nodiscard]] Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options = {});

/// An (n, m) matrix with ones on its diagonal.
[[nodiscard]] Tensor eye(std::int64_t n, std::int64_t m, const TensorOptions& options = {});
/// The (n, n) identity.
[[nodiscard]] inline Tensor eye(std::int64_t n, const TensorOptions& options = {}) { return eye(n, n, options); }

/// For integer `indices` of any shape, an int64 tensor with one more dimension that is 1 at each index.
[[nodiscard]] Tensor one_hot(const Tensor& indices, std::int64_t num_classes);

/// Restarts the random numbers of every device. One seed gives the CPU and the GPU the same numbers, up to rounding.
/// Until it is called the seed is 0.
void manual_seed(std::uint64_t seed);

/// A CPU copy of the state of a device's random numbers.
[[nodiscard]] Tensor get_rng_state(Device device = {});

/// Makes a device's random numbers go on from a state that any device had.
void set_rng_state(const Tensor& state, Device device = {});

/// Uniform reals in [0, 1).
[[nodiscard]] Tensor rand(const Shape& shape, const TensorOptions& options = {});

/// Normal reals of mean 0 and variance 1.
[[nodiscard]] Tensor randn(const Shape& shape, const TensorOptions& options = {});

/// Uniform whole numbers in [low, high); by default int64.
[[nodiscard]] Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
                             const TensorOptions& options = {});
/// The same in [0, high).
[[nodiscard]] inline Tensor randint(std::int64_t high, const Shape& shape, const TensorOptions& options = {}) {
  return randint(0, high, shape, options);
}

/// 0, 1, ..., `n` - 1 in random order; by default int64.
[[nodiscard]] Tensor randperm(std::int64_t n, const TensorOptions& options = {});

/// 1 with each element's probability, and otherwise 0, in the type of `probabilities`.
[[nodiscard]] Tensor bernoulli(const Tensor& probabilities);

/// The options of `multinomial`.
struct MultinomialOptions {
  bool replacement = false;
};

/// `num_samples` int64 indices from each row of `weights` (C) or (N, C). Weights are finite and not negative, and each
/// row has a positive sum; a row that breaks this is reported like an index out of range.
[[nodiscard]] Tensor multinomial(const Tensor& weights, std::int64_t num_samples, MultinomialOptions options = {});

}  // namespace autograd
