#pragma once

#include <cstdint>

#include "autograd/functional/sizes.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

struct Conv2dOptions {
  Tensor bias{};  ///< (K)
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  std::int64_t groups = 1;
};

/// Cross-correlates `input` (N, C, H, W) or (C, H, W) with `weight` (K, C / groups, R, S).
[[nodiscard]] Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dOptions& options = {});

}  // namespace autograd
