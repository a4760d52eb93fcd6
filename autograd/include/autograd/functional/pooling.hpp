#pragma once

#include <optional>

#include "autograd/functional/sizes.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

struct MaxPool2dOptions {
  std::optional<Size2> stride{};  ///< The kernel size by default.
  Size2 padding = 0;
  Size2 dilation = 1;
  bool ceil_mode = false;
};

/// The maximum of each window of `input` (N, C, H, W) or (C, H, W). NaN propagates, and of equal values the first gets
/// the gradient.
[[nodiscard]] Tensor max_pool2d(const Tensor& input, Size2 kernel_size, const MaxPool2dOptions& options = {});

/// Averages `input` (N, C, H, W) or (C, H, W) over a grid of `output_size` cells.
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& input, Size2 output_size);

}  // namespace autograd
