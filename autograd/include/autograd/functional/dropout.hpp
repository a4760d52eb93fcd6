#pragma once

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `dropout` and `dropout2d`.
struct DropoutOptions {
  double p = 0.5;
  bool training = true;
};

/// In training, zeroes each element with probability `p` and divides the rest by 1 - `p`. Otherwise returns `input`.
[[nodiscard]] Tensor dropout(const Tensor& input, DropoutOptions options = {});

/// `dropout` of whole channels of `input` (N, C, ...).
[[nodiscard]] Tensor dropout2d(const Tensor& input, DropoutOptions options = {});

}  // namespace autograd
