#pragma once

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `dropout` in training mode, and nothing in eval mode.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  Tensor operator()(const Tensor& input) const;

 private:
  double p_;
};

/// `dropout2d` in training mode, and nothing in eval mode.
class Dropout2d : public Module {
 public:
  explicit Dropout2d(double p = 0.5);
  Tensor operator()(const Tensor& input) const;

 private:
  double p_;
};

}  // namespace autograd::nn
