#pragma once

/// \file
/// The functions that a graph can apply to each element.

#include <cudnn.h>

#include <cudnnxx/detail/layout.hpp>

namespace cudnnxx {

namespace detail::builder {

struct Activation {
  cudnnPointwiseMode_t mode;
  /// ReLU's slope below 0, ELU's alpha, or the beta of softplus and swish.
  double parameter = 0;
  bool clamps = false;
  double lower = 0;
  double upper = 0;
};

}  // namespace detail::builder

namespace graph {

/// The functions of one value that `pointwise` takes.
enum class Unary { abs, ceil, cos, erf, exp, floor, log, negate, reciprocal, rsqrt, sin, sqrt, tan };

/// The functions of two values, a and b, that `pointwise` takes.
enum class Binary {
  add,
  add_square,  ///< a + b * b
  atan2,
  divide,
  max,
  min,
  mod,  ///< with the sign of a, as `std::fmod`
  multiply,
  pow,
  subtract,
};

/// What `compare` asks.
enum class Comparison { equal, not_equal, less, less_equal, greater, greater_equal };

/// An activation function with its parameters. These must be finite, which is checked where it is applied.
class Activation {
 public:
  static constexpr Activation identity() noexcept { return Activation{{CUDNN_POINTWISE_IDENTITY}}; }
  static constexpr Activation relu() noexcept { return leaky_relu(0); }
  /// x above 0, else `slope * x`.
  static constexpr Activation leaky_relu(double slope) noexcept {
    return Activation{{CUDNN_POINTWISE_RELU_FWD, slope}};
  }
  /// `clamp(0, 6)` is ReLU6.
  static constexpr Activation clamp(double lower, double upper) noexcept {
    return Activation{{.mode = CUDNN_POINTWISE_RELU_FWD, .clamps = true, .lower = lower, .upper = upper}};
  }
  /// x above 0, else `alpha * (exp(x) - 1)`.
  static constexpr Activation elu(double alpha = 1) noexcept { return Activation{{CUDNN_POINTWISE_ELU_FWD, alpha}}; }
  static constexpr Activation gelu() noexcept { return Activation{{CUDNN_POINTWISE_GELU_FWD}}; }
  /// GELU's approximation by tanh.
  static constexpr Activation gelu_tanh() noexcept { return Activation{{CUDNN_POINTWISE_GELU_APPROX_TANH_FWD}}; }
  static constexpr Activation sigmoid() noexcept { return Activation{{CUDNN_POINTWISE_SIGMOID_FWD}}; }
  /// `log(1 + exp(beta * x)) / beta`, for a beta other than 0.
  static constexpr Activation softplus(double beta = 1) noexcept {
    return Activation{{CUDNN_POINTWISE_SOFTPLUS_FWD, beta}};
  }
  /// `x * sigmoid(beta * x)`. With beta 1 it is SiLU.
  static constexpr Activation swish(double beta = 1) noexcept { return Activation{{CUDNN_POINTWISE_SWISH_FWD, beta}}; }
  static constexpr Activation tanh() noexcept { return Activation{{CUDNN_POINTWISE_TANH_FWD}}; }

 private:
  friend struct detail::Access;

  constexpr explicit Activation(const detail::builder::Activation& erased) noexcept : erased_{erased} {}

  detail::builder::Activation erased_;
};

}  // namespace graph

}  // namespace cudnnxx
