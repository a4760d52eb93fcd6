#pragma once

#include <string_view>

#include "autograd/functional/loss.hpp"

namespace autograd::detail {

/// The last step of every loss: combines `losses`, and gives the result the type that an input of type `dtype` calls
/// for. A mean divides by the sum of `weights` if they are defined.
Tensor reduce_loss(std::string_view op, const Tensor& losses, Reduction reduction, DType dtype,
                   const Tensor& weights = {});

}  // namespace autograd::detail
