// Layers that no `members` names, and that lie outside their holders, where their addresses do not give them away.
#pragma once

#include "autograd/nn/module.hpp"
#include "core/tensor_impl.hpp"

namespace autograd::detail {

/// Throws InvalidArgument if the thread's last backward pass reached a parameter that nobody has listed, of a module
/// on the heap. One that is a variable, or that a variable names, is in plain sight and may be left alone on purpose.
void refuse_hidden_layers(std::string_view op);

/// For a constructor that has gone through its own parameters: nobody else has listed them yet.
inline void unlist(const nn::Module& module) {
  for (const Tensor& parameter : module.parameters()) parameter.impl()->is_listed = false;
}

}  // namespace autograd::detail
