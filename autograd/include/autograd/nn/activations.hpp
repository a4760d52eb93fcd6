// The elementwise activations as layers. Each applies the function of its name.
#pragma once

#include "autograd/functional/activations.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

class ReLU : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.relu(); }
};

class LeakyReLU : public Module {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor operator()(const Tensor& input) const { return leaky_relu(input, negative_slope_); }

 private:
  double negative_slope_;
};

class ELU : public Module {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  Tensor operator()(const Tensor& input) const { return elu(input, alpha_); }

 private:
  double alpha_;
};

class GELU : public Module {
 public:
  GELU() = default;
  explicit GELU(GeluOptions options) : options_(options) {}
  Tensor operator()(const Tensor& input) const { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

class SiLU : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return silu(input); }
};

class Softplus : public Module {
 public:
  Softplus() = default;
  explicit Softplus(SoftplusOptions options) : options_(options) {}
  Tensor operator()(const Tensor& input) const { return softplus(input, options_); }

 private:
  SoftplusOptions options_;
};

class Sigmoid : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.sigmoid(); }
};

class Tanh : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.tanh(); }
};

}  // namespace autograd::nn
