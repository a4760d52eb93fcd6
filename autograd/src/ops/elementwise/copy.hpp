#pragma once

#include "ops/elementwise/pointwise.hpp"

namespace autograd::detail {

/// The op that converts elements of type `from` to type `to`.
Pointwise conversion(DType from, DType to);

/// The op that writes `value` to elements of type `dtype`.
Pointwise filling(DType dtype, Scalar value);

/// A copy of `source`, broadcast and converted to the dense `layout`.
Tensor copy_as(const Tensor& source, const Layout& layout);

/// `tensor` itself if it has the strides of the dense `layout`, else a copy that has.
Tensor in_order(const Tensor& tensor, Layout layout);

/// `tensor` itself if it is packed in `format` at an address that libraries take, else such a copy.
Tensor packed(const Tensor& tensor, MemoryFormat format = MemoryFormat::contiguous);

/// `tensor` as float32 if it is a half type on the CPU, which has no half kernels.
Tensor widen_on_cpu(const Tensor& tensor);

/// For `Op::run`: launches a copy, or a fill with zeros, and applies nothing.
void launch_copy(const Tensor& target, const Tensor& source);
void launch_zero(const Tensor& target);

}  // namespace autograd::detail
