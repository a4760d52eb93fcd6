/// @file
/// The elementwise activations as layers.
#pragma once

#include "autograd/detail/function_layers.hpp"
#include "autograd/functional/activations.hpp"

namespace autograd::nn {

/// `relu` as a layer.
struct ReLU : detail::FunctionLayer<&Tensor::relu> {};

/// `relu6` as a layer.
struct ReLU6 : detail::FunctionLayer<relu6> {};

/// `hardtanh` as a layer.
struct Hardtanh : detail::FunctionLayer<hardtanh, double, double> {
  explicit Hardtanh(double min_val = -1, double max_val = 1) : FunctionLayer(min_val, max_val) {}
};

/// `hardsigmoid` as a layer.
struct Hardsigmoid : detail::FunctionLayer<hardsigmoid> {};

/// `hardswish` as a layer.
struct Hardswish : detail::FunctionLayer<hardswish> {};

/// `leaky_relu` as a layer.
struct LeakyReLU : detail::FunctionLayer<leaky_relu, double> {
  explicit LeakyReLU(double negative_slope = 0.01) : FunctionLayer(negative_slope) {}
};

/// `elu` as a layer.
struct ELU : detail::FunctionLayer<elu, double> {
  explicit ELU(double alpha = 1) : FunctionLayer(alpha) {}
};

/// `gelu` as a layer.
struct GELU : detail::FunctionLayer<gelu, GeluOptions> {
  GELU() : FunctionLayer(GeluOptions{}) {}
  explicit GELU(GeluOptions options) : FunctionLayer(options) {}
};

/// `silu` as a layer.
struct SiLU : detail::FunctionLayer<silu> {};

/// `softplus` as a layer.
struct Softplus : detail::FunctionLayer<softplus, SoftplusOptions> {
  Softplus() : FunctionLayer(SoftplusOptions{}) {}
  explicit Softplus(SoftplusOptions options) : FunctionLayer(options) {}
};

/// `mish` as a layer.
struct Mish : detail::FunctionLayer<mish> {};

/// `logsigmoid` as a layer.
struct LogSigmoid : detail::FunctionLayer<logsigmoid> {};

/// `sigmoid` as a layer.
struct Sigmoid : detail::FunctionLayer<&Tensor::sigmoid> {};

/// `tanh` as a layer.
struct Tanh : detail::FunctionLayer<&Tensor::tanh> {};

}  // namespace autograd::nn
