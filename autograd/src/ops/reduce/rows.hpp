// Describes packed tensors to the kernels of kernels/rows.hpp.
#pragma once

#include "core/optional_operands.hpp"
#include "kernels/rows.hpp"

namespace autograd::detail {

inline kernels::Rows rows_of(const Layout& layout, std::int64_t length) {
  return {length == 0 ? 0 : layout.numel() / length, length, kernel_type(compute_type(layout.dtype))};
}

/// An undefined tensor gives an absent array.
inline kernels::RowInput row_input(const Tensor& tensor) {
  return tensor.defined() ? kernels::RowInput{data_of(tensor), kernel_type(tensor.dtype())} : kernels::RowInput{};
}

inline kernels::RowOutput row_output(const Tensor& tensor) {
  return tensor.defined() ? kernels::RowOutput{data_of(tensor), kernel_type(tensor.dtype())} : kernels::RowOutput{};
}

}  // namespace autograd::detail
