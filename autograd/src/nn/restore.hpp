#pragma once

#include <string_view>

#include "autograd/nn/module.hpp"

namespace autograd::detail {

/// Every `load_state_dict`: copies `state` into the tensors of `own`, or throws for all that does not fit and changes
/// nothing. A tensor that is in `own` under several keys needs only one of them. `owner` is a noun for the message.
nn::IncompatibleKeys restore(std::string_view owner, const StateDict& own, const StateDict& state,
                             nn::LoadOptions options = {});

/// Makes every handle of the leaf `tensor` show `value`, and gives it `grad`.
void take_memory(const Tensor& tensor, const Tensor& value, const Tensor& grad);

}  // namespace autograd::detail
