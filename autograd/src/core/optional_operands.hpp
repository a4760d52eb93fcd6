// For ops some of whose inputs or outputs may be left out.
#pragma once

#include <initializer_list>

#include "core/op.hpp"

namespace autograd::detail {

/// Those of `tensors` that are defined.
inline Tensors present(std::initializer_list<Tensor> tensors) {
  Tensors found;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) found.push_back(tensor);
  }
  return found;
}

/// Undoes `present`: hands out `tensors` in order, and an undefined tensor in place of each that is absent.
class Dealer {
 public:
  explicit Dealer(TensorSpan tensors) : tensors_(tensors) {}
  Tensor next(bool is_present = true) { return is_present ? tensors_[position_++] : Tensor{}; }

 private:
  TensorSpan tensors_;
  std::size_t position_ = 0;
};

/// The address of the first element, or null for an undefined tensor.
inline void* data_or_null(const Tensor& tensor) { return tensor.defined() ? data_of(tensor) : nullptr; }

}  // namespace autograd::detail
