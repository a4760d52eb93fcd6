#include "autograd/nn/init.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "base/check.hpp"
#include "base/layout.hpp"

namespace autograd::nn::init {
namespace {

using detail::require;

double fan(std::string_view op, const Tensor& weight, FanMode mode) {
  require(weight.dim() >= 2, op, "expected a weight (out, in, ...), got {}", weight.shape());
  const std::int64_t window = detail::product(weight.shape(), 2, weight.dim());
  return static_cast<double>(std::max<std::int64_t>(1, weight.size(mode == FanMode::fan_in ? 1 : 0) * window));
}

double xavier_deviation(std::string_view op, const Tensor& weight, XavierOptions options) {
  return options.gain * std::sqrt(2 / (fan(op, weight, FanMode::fan_in) + fan(op, weight, FanMode::fan_out)));
}

double kaiming_deviation(std::string_view op, const Tensor& weight, KaimingOptions options) {
  return calculate_gain(options.nonlinearity, options.a) / std::sqrt(fan(op, weight, options.mode));
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation) {
  return uniform_(tensor, {-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation});
}

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// The inverse of `normal_cdf`, by Abramowitz and Stegun's 26.2.23 and a step of Halley's method.
double normal_quantile(double p) {
  const double tail = std::max(std::min(p, 1 - p), 1e-300);
  const double t = std::sqrt(-2 * std::log(tail));
  const double guess =
      ((2.515517 + (t * (0.802853 + (t * 0.010328)))) / (1 + (t * (1.432788 + (t * (0.189269 + (t * 0.001308))))))) - t;
  const double newton = (normal_cdf(guess) - tail) * std::sqrt(2 * std::numbers::pi) * std::exp(guess * guess / 2);
  const double x = guess - (newton / (1 + (guess * newton / 2)));
  return p < 0.5 ? x : -x;
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, std::optional<double> param) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + std::pow(param.value_or(0.01), 2)));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Tensor constant_(const Tensor& tensor, Scalar value) {
  const NoGradGuard no_grad;
  return tensor.fill_(value);
}

Tensor uniform_(const Tensor& tensor, UniformOptions options) {
  const NoGradGuard no_grad;
  return tensor.uniform_(options.a, options.b);
}

Tensor normal_(const Tensor& tensor, NormalOptions options) {
  const NoGradGuard no_grad;
  return tensor.normal_(options.mean, options.std);
}

Tensor trunc_normal_(const Tensor& tensor, const TruncNormalOptions& options) {
  require(is_floating_point(tensor.dtype()), "trunc_normal_", "expected a floating-point tensor, got {}",
          tensor.dtype());
  require(options.std > 0 && options.a <= options.b, "trunc_normal_", "expected std > 0 and a <= b, got {}, {} and {}",
          options.std, options.a, options.b);
  // Probabilities near 1 lose their digits, so bounds above the mean are mirrored.
  const double deviation = options.a > options.mean ? -options.std : options.std;
  const double from = normal_cdf((options.a - options.mean) / deviation);
  const double to = normal_cdf((options.b - options.mean) / deviation);
  std::vector<double> values = rand({tensor.numel()}, {float64, tensor.device()}).tolist<double>();
  for (double& value : values) {
    value = std::clamp(options.mean + (deviation * normal_quantile(std::lerp(from, to, value))), options.a, options.b);
  }
  const NoGradGuard no_grad;
  return tensor.copy_(autograd::tensor(values).view(tensor.shape()));
}

Tensor xavier_uniform_(const Tensor& tensor, XavierOptions options) {
  return uniform_with_deviation(tensor, xavier_deviation("xavier_uniform_", tensor, options));
}

Tensor xavier_normal_(const Tensor& tensor, XavierOptions options) {
  return normal_(tensor, {.std = xavier_deviation("xavier_normal_", tensor, options)});
}

Tensor kaiming_uniform_(const Tensor& tensor, KaimingOptions options) {
  return uniform_with_deviation(tensor, kaiming_deviation("kaiming_uniform_", tensor, options));
}

Tensor kaiming_normal_(const Tensor& tensor, KaimingOptions options) {
  return normal_(tensor, {.std = kaiming_deviation("kaiming_normal_", tensor, options)});
}

}  // namespace autograd::nn::init
