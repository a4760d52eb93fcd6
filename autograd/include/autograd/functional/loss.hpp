#pragma once

#include <cstdint>

#include "autograd/tensor.hpp"

namespace autograd {

/// How a loss combines its elements.
enum class Reduction : std::uint8_t { none, mean, sum };

struct CrossEntropyOptions {
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;  ///< The mean is over the labels that are not ignored; NaN if there are none.
  double label_smoothing = 0;
};

/// The loss of logits (N, C, ...) or (C) against int64 labels (N, ...) or (). A label out of range throws
/// InvalidArgument: at once on the CPU, and at the next read or `synchronize` on the GPU.
[[nodiscard]] Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace autograd
