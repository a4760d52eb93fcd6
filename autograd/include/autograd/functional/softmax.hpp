#pragma once

#include <cstdint>
#include <optional>

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `softmax` and `log_softmax`.
struct SoftmaxOptions {
  /// The type that the input is converted to first. By default its own, or float32 under a GPU's autocast.
  std::optional<DType> dtype{};
};

/// exp(input), scaled to sum to 1 along `dim`. A slice that is all minus infinity gives NaN.
[[nodiscard]] Tensor softmax(const Tensor& input, std::int64_t dim, SoftmaxOptions options = {});

/// The logarithm of `softmax`, which stays finite where that underflows.
[[nodiscard]] Tensor log_softmax(const Tensor& input, std::int64_t dim, SoftmaxOptions options = {});

}  // namespace autograd
