#pragma once

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `batch_norm`.
struct BatchNormOptions {
  Tensor weight{};  ///< (C)
  Tensor bias{};    ///< (C)
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of `input` (N, C, ...). In training it uses the batch's statistics and updates the running
/// ones (C) in place, if both are defined; otherwise it uses the running ones.
[[nodiscard]] Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                                const BatchNormOptions& options = {});

}  // namespace autograd
