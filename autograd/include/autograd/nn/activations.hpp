/// @file
/// The elementwise activations as layers.
#pragma once

#include "autograd/functional/activations.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `relu` as a layer.
class ReLU : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.relu(); }
};

/// `relu6` as a layer.
class ReLU6 : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return relu6(input); }
};

/// `hardtanh` as a layer.
class Hardtanh : public Module {
 public:
  explicit Hardtanh(double min_val = -1, double max_val = 1) : min_val_(min_val), max_val_(max_val) {}
  Tensor operator()(const Tensor& input) const { return hardtanh(input, min_val_, max_val_); }

 private:
  double min_val_;
  double max_val_;
};

/// `hardsigmoid` as a layer.
class Hardsigmoid : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return hardsigmoid(input); }
};

/// `hardswish` as a layer.
class Hardswish : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return hardswish(input); }
};

/// `leaky_relu` as a layer.
class LeakyReLU : public Module {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor operator()(const Tensor& input) const { return leaky_relu(input, negative_slope_); }

 private:
  double negative_slope_;
};

/// `elu` as a layer.
class ELU : public Module {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  Tensor operator()(const Tensor& input) const { return elu(input, alpha_); }

 private:
  double alpha_;
};

/// `gelu` as a layer.
class GELU : public Module {
 public:
  GELU() = default;
  explicit GELU(GeluOptions options) : options_(options) {}
  Tensor operator()(const Tensor& input) const { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

/// `silu` as a layer.
class SiLU : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return silu(input); }
};

/// `softplus` as a layer.
class Softplus : public Module {
 public:
  Softplus() = default;
  explicit Softplus(SoftplusOptions options) : options_(options) {}
  Tensor operator()(const Tensor& input) const { return softplus(input, options_); }

 private:
  SoftplusOptions options_;
};

/// `mish` as a layer.
class Mish : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return mish(input); }
};

/// `logsigmoid` as a layer.
class LogSigmoid : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return logsigmoid(input); }
};

/// `sigmoid` as a layer.
class Sigmoid : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.sigmoid(); }
};

/// `tanh` as a layer.
class Tanh : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.tanh(); }
};

}  // namespace autograd::nn
