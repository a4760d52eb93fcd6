#pragma once

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `relu` as a layer.
class ReLU : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.relu(); }
};

}  // namespace autograd::nn
