/// @file
/// The elementwise activations of torch.nn.functional, for floating-point tensors. relu, sigmoid and tanh are in
/// math.hpp.
#pragma once

#include <cstdint>

#include "autograd/tensor.hpp"

namespace autograd {

/// `input` held within the bounds. Unlike that of `clamp`, its gradient is 0 on them.
[[nodiscard]] Tensor hardtanh(const Tensor& input, double min_val = -1, double max_val = 1);

/// `hardtanh` from 0 to 6.
[[nodiscard]] Tensor relu6(const Tensor& input);

/// `relu6(input + 3) / 6`.
[[nodiscard]] Tensor hardsigmoid(const Tensor& input);

/// `input * hardsigmoid(input)`.
[[nodiscard]] Tensor hardswish(const Tensor& input);

/// `input` where it is positive, and `negative_slope * input` elsewhere.
[[nodiscard]] Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);

/// `input` where it is positive, and `alpha * expm1(input)` elsewhere.
[[nodiscard]] Tensor elu(const Tensor& input, double alpha = 1);

/// The form of `gelu`: exact, or approximated with a tanh.
enum class Approximate : std::uint8_t { none, tanh };

/// The options of `gelu`.
struct GeluOptions {
  Approximate approximate = Approximate::none;
};

/// `input` times the normal distribution function of `input`.
[[nodiscard]] Tensor gelu(const Tensor& input, GeluOptions options = {});

/// `input * sigmoid(input)`.
[[nodiscard]] Tensor silu(const Tensor& input);

/// The options of `softplus`.
struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;  ///< Where `beta * input` is larger, the result is `input`.
};

/// `log(1 + exp(beta * input)) / beta`.
[[nodiscard]] Tensor softplus(const Tensor& input, SoftplusOptions options = {});

/// `input * tanh(softplus(input))`.
[[nodiscard]] Tensor mish(const Tensor& input);

/// `log(sigmoid(input))`, without overflow.
[[nodiscard]] Tensor logsigmoid(const Tensor& input);

}  // namespace autograd
