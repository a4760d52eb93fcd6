/// @file
/// Clipping, as in torch.nn.utils. Each changes the gradients of `parameters`, which are on one device, in place.
#pragma once

#include <vector>

#include "autograd/tensor.hpp"

namespace autograd::optim {

/// The options of `clip_grad_norm_`.
struct ClipGradNormOptions {
  double norm_type = 2;             ///< Positive; infinity for the greatest magnitude.
  bool error_if_nonfinite = false;  ///< Waits for the GPU.
};

/// Scales the gradients down so that their norm, taken together, is at most `max_norm`. Returns the norm that they
/// had, as float32 or, for float64 gradients, as float64.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm,  // NOLINT(*-identifier-naming)
                       ClipGradNormOptions options = {});

/// Clamps each element of the gradients to [-clip_value, clip_value].
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);  // NOLINT(*-identifier-naming)

}  // namespace autograd::optim
