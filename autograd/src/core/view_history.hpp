// How a view and its base keep their histories in step when one of them is changed in place.
#pragma once

#include <string_view>

#include "core/tensor_impl.hpp"

namespace autograd::detail {

/// Marks `view` as another look at the memory of `input`.
void link_view(const Tensor& view, const Tensor& input);

/// The tensor that `view` was taken from, through any number of views. Undefined if `view` is none, or if that tensor
/// is gone.
Tensor base_of(const Tensor& view);

/// Gives `target`, and its base if it has one, the history of `value`, which is about to be written over it.
void take_history(std::string_view op, const Tensor& target, const Tensor& value);

/// Gives a view a new history if its memory has been given one since it was taken.
void refresh_history(std::string_view op, const Tensor& tensor);

}  // namespace autograd::detail
