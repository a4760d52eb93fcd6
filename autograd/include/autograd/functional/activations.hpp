// The elementwise activations of torch.nn.functional, for floating-point tensors. relu, sigmoid and tanh are in
// math.hpp.
#pragma once

#include <cstdint>

#include "autograd/tensor.hpp"

namespace autograd {

/// `input` where it is positive, and `negative_slope * input` elsewhere.
[[nodiscard]] Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);

/// `input` where it is positive, and `alpha * expm1(input)` elsewhere.
[[nodiscard]] Tensor elu(const Tensor& input, double alpha = 1);

enum class Approximate : std::uint8_t { none, tanh };

struct GeluOptions {
  Approximate approximate = Approximate::none;
};

/// `input` times the normal distribution function of `input`.
[[nodiscard]] Tensor gelu(const Tensor& input, GeluOptions options = {});

/// `input * sigmoid(input)`.
[[nodiscard]] Tensor silu(const Tensor& input);

struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;  ///< Where `beta * input` is larger, the result is `input`.
};

/// `log(1 + exp(beta * input)) / beta`.
[[nodiscard]] Tensor softplus(const Tensor& input, SoftplusOptions options = {});

/// `log(sigmoid(input))`, without overflow.
[[nodiscard]] Tensor logsigmoid(const Tensor& input);

}  // namespace autograd
