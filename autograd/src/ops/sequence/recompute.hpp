#pragma once

#include <functional>

#include "core/op.hpp"

namespace autograd::detail {

/// The gradients of a fused op in a form that can be differentiated again. `composite` computes the op's differentiable
/// outputs from `inputs`, its first inputs as they were saved.
Tensors gradients_through(const std::function<Tensors(const Tensors&)>& composite, TensorSpan inputs,
                          const Backward& context);

}  // namespace autograd::detail
