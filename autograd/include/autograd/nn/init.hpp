// The functions of torch.nn.init. Each fills a floating-point tensor in place, records nothing for `backward`, and
// returns the tensor. Those that use a fan take a weight (out, in, ...).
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

struct UniformOptions {
  double a = 0;
  double b = 1;
};

struct NormalOptions {
  double mean = 0;
  double std = 1;
};

struct TruncNormalOptions {
  double mean = 0;
  double std = 1;
  double a = -2;  ///< The bounds are values, not numbers of deviations.
  double b = 2;
};

struct XavierOptions {
  double gain = 1;
};

struct KaimingOptions {
  double a = 0;  ///< The negative slope of `leaky_relu`.
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

// NOLINTBEGIN(*-identifier-naming)
Tensor constant_(const Tensor& tensor, Scalar value);
inline Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
inline Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor uniform_(const Tensor& tensor, UniformOptions options = {});
Tensor normal_(const Tensor& tensor, NormalOptions options = {});
/// The normal distribution, given that the value is in [a, b]. It works on the host, so not inside `compile`.
Tensor trunc_normal_(const Tensor& tensor, const TruncNormalOptions& options = {});

/// Mean 0 and deviation gain * sqrt(2 / (fan_in + fan_out)).
Tensor xavier_uniform_(const Tensor& tensor, XavierOptions options = {});
Tensor xavier_normal_(const Tensor& tensor, XavierOptions options = {});

/// Mean 0 and deviation gain / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& tensor, KaimingOptions options = {});
Tensor kaiming_normal_(const Tensor& tensor, KaimingOptions options = {});
// NOLINTEND(*-identifier-naming)

}  // namespace autograd::nn::init
