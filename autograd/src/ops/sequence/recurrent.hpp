#pragma once

#include "core/op.hpp"
#include "device/recurrent_call.hpp"

namespace autograd::detail {

/// (x, hx, [cx], each weight) -> (y, hy, [cy]), through cuDNN where it can be and otherwise from other ops. The tensors
/// are of one type, and have the shapes that `recurrence` gives.
Tensors recur(const Recurrence& recurrence, const Tensors& inputs);

}  // namespace autograd::detail
