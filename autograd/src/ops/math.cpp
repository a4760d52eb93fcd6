#include "autograd/math.hpp"

#include <limits>

#include "autograd/modes.hpp"
#include "ops/pointwise.hpp"

namespace autograd {

using detail::Function;
using detail::pointwise;
using detail::require;

Tensor operator-(const Tensor& input) { return pointwise(Function::neg, {input}); }
Tensor abs(const Tensor& input) { return pointwise(Function::abs, {input}); }
Tensor sign(const Tensor& input) { return pointwise(Function::sign, {input}); }
Tensor relu(const Tensor& input) { return pointwise(Function::relu, {input}); }
Tensor exp(const Tensor& input) { return pointwise(Function::exp, {input}); }
Tensor log(const Tensor& input) { return pointwise(Function::log, {input}); }
Tensor sqrt(const Tensor& input) { return pointwise(Function::sqrt, {input}); }
Tensor sin(const Tensor& input) { return pointwise(Function::sin, {input}); }
Tensor cos(const Tensor& input) { return pointwise(Function::cos, {input}); }
Tensor tanh(const Tensor& input) { return pointwise(Function::tanh, {input}); }
Tensor sigmoid(const Tensor& input) { return pointwise(Function::sigmoid, {input}); }

Tensor operator+(const Operand& a, const Operand& b) { return pointwise(Function::add, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return pointwise(Function::sub, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return pointwise(Function::mul, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return pointwise(Function::div, {a, b}); }
Tensor pow(const Operand& base, const Operand& exponent) { return pointwise(Function::pow, {base, exponent}); }
Tensor maximum(const Operand& a, const Operand& b) { return pointwise(Function::maximum, {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return pointwise(Function::minimum, {a, b}); }

Tensor operator==(const Operand& a, const Operand& b) { return pointwise(Function::eq, {a, b}); }
Tensor operator!=(const Operand& a, const Operand& b) { return pointwise(Function::ne, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return pointwise(Function::lt, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return pointwise(Function::le, {a, b}); }
Tensor operator>(const Operand& a, const Operand& b) { return pointwise(Function::gt, {a, b}); }
Tensor operator>=(const Operand& a, const Operand& b) { return pointwise(Function::ge, {a, b}); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return pointwise(Function::logical_and, {a, b}); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return pointwise(Function::logical_or, {a, b}); }
Tensor logical_not(const Tensor& input) { return input == false; }

Tensor clamp(const Tensor& input, const ClampOptions& options) {
  require(options.min || options.max, "clamp", "expected a min, a max or both, got neither");
  const auto is_real = [](const std::optional<Scalar>& bound) { return bound && bound->dtype() == float32; };
  const bool real = is_floating_point(input.dtype()) || is_real(options.min) || is_real(options.max);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  using Integers = std::numeric_limits<std::int64_t>;
  return pointwise(Function::clamp, {input, options.min.value_or(real ? Scalar{-infinity} : Integers::min()),
                                     options.max.value_or(real ? Scalar{infinity} : Integers::max())});
}

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  require(condition.dtype() == boolean, "where", "expected a bool condition, got {}", condition.dtype());
  return pointwise(Function::where, {condition, input, other});
}

bool equal(const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && (a == b).all().item<bool>(); }

bool allclose(const Tensor& input, const Tensor& other, AllcloseOptions options) {
  const NoGradGuard no_grad;
  const Tensor a = input.to(float64);
  const Tensor b = other.to(float64);
  const Tensor distance = abs(a - b);
  const Tensor finite = distance < std::numeric_limits<double>::infinity();
  Tensor close = logical_or(a == b, logical_and(finite, distance <= options.atol + options.rtol * abs(b)));
  // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
  if (options.equal_nan) close = logical_or(close, logical_and(a != a, b != b));
  return close.all().item<bool>();
}

Tensor Tensor::abs() const { return autograd::abs(*this); }
Tensor Tensor::exp() const { return autograd::exp(*this); }
Tensor Tensor::log() const { return autograd::log(*this); }
Tensor Tensor::sqrt() const { return autograd::sqrt(*this); }
Tensor Tensor::sin() const { return autograd::sin(*this); }
Tensor Tensor::cos() const { return autograd::cos(*this); }
Tensor Tensor::tanh() const { return autograd::tanh(*this); }
Tensor Tensor::sigmoid() const { return autograd::sigmoid(*this); }
Tensor Tensor::relu() const { return autograd::relu(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return autograd::pow(*this, exponent); }
Tensor Tensor::clamp(const ClampOptions& options) const { return autograd::clamp(*this, options); }
Tensor Tensor::matmul(const Tensor& other) const { return autograd::matmul(*this, other); }

}  // namespace autograd
