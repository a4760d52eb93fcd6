/// @file
/// The functions of torch.nn.init. Each fills a floating-point tensor in place, records nothing for `backward`, and
/// returns the tensor. Those that use a fan take a weight (out, in, ...).
#pragma once

#include <cstdint>
#include <optional>

#include "autograd/tensor.hpp"

namespace autograd::nn::init {

/// What follows a layer. `linear` also stands for PyTorch's convolutions.
enum class Nonlinearity : std::uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };

/// Whether the variance is kept in the forward pass or in the backward one.
enum class FanMode : std::uint8_t { fan_in, fan_out };

/// The recommended gain. `param` is the negative slope of `leaky_relu`, 0.01 by default.
[[nodiscard]] double calculate_gain(Nonlinearity nonlinearity, std::optional<double> param = {});

/// The options of `uniform_`.
struct UniformOptions {
  double a = 0;
  double b = 1;
};

/// The options of `normal_`.
struct NormalOptions {
  double mean = 0;
  double std = 1;
};

/// The options of `trunc_normal_`.
struct TruncNormalOptions {
  double mean = 0;
  double std = 1;
  double a = -2;  ///< The bounds are values, not numbers of deviations.
  double b = 2;
};

/// The options of `xavier_uniform_` and `xavier_normal_`.
struct XavierOptions {
  double gain = 1;
};

/// The options of `kaiming_uniform_` and `kaiming_normal_`.
struct KaimingOptions {
  double a = 0;  ///< The negative slope of `leaky_relu`.
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

// NOLINTBEGIN(*-identifier-naming)
/// Fills with `value`.
Tensor constant_(const Tensor& tensor, Scalar value);
/// Fills with 0.
inline Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
/// Fills with 1.
inline Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

/// Uniform in [a, b).
Tensor uniform_(const Tensor& tensor, UniformOptions options = {});
/// The normal distribution.
Tensor normal_(const Tensor& tensor, NormalOptions options = {});
/// The normal distribution, given that the value is in [a, b]. It works on the host.
Tensor trunc_normal_(const Tensor& tensor, const TruncNormalOptions& options = {});

/// Uniform, with mean 0 and deviation gain * sqrt(2 / (fan_in + fan_out)).
Tensor xavier_uniform_(const Tensor& tensor, XavierOptions options = {});
/// Normal, with the same mean and deviation.
Tensor xavier_normal_(const Tensor& tensor, XavierOptions options = {});

/// Uniform, with mean 0 and deviation gain / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& tensor, KaimingOptions options = {});
/// Normal, with the same mean and deviation.
Tensor kaiming_normal_(const Tensor& tensor, KaimingOptions options = {});
// NOLINTEND(*-identifier-naming)

}  // namespace autograd::nn::init
