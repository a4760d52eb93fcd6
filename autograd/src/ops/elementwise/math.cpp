#include "autograd/math.hpp"

#include <cmath>
#include <limits>

#include "autograd/modes.hpp"
#include "ops/elementwise/pointwise.hpp"

namespace autograd {

using Elementwise = kernels::Function;
using detail::pointwise;
using detail::require;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor to_whole(Elementwise function, const Tensor& input) {
  return is_floating_point(input.dtype()) ? pointwise(function, {input}) : input.clone();
}

Tensor as_mask(std::string_view op, const Tensor& tensor) {
  require(tensor.dtype() == boolean, op, "expected a bool mask, got {}", tensor.dtype());
  return tensor;
}

}  // namespace

std::array<Scalar, 2> detail::clamp_bounds(std::string_view op, const Tensor& input, const ClampOptions& options) {
  require(options.min || options.max, op, "expected a min, a max or both, got neither");
  const auto is_real = [](const std::optional<Scalar>& bound) { return bound && bound->dtype() == float32; };
  const bool real = is_floating_point(input.dtype()) || is_real(options.min) || is_real(options.max);
  using Integers = std::numeric_limits<std::int64_t>;
  return {options.min.value_or(real ? Scalar{-infinity} : Integers::min()),
          options.max.value_or(real ? Scalar{infinity} : Integers::max())};
}

Operand detail::fill_value(std::string_view op, const Tensor& input, const Tensor& mask, const Operand& value) {
  broadcast(op, input.shape(), as_mask(op, mask).shape());
  if (!value.scalar()) {
    require(value.tensor().dim() == 0, op, "expected a number or a 0-D tensor, got shape {}", value.tensor().shape());
    return value.tensor().to(input.dtype());
  }
  if (is_floating_point(input.dtype())) return value;
  const double real = value.scalar()->real();
  if (input.dtype() == boolean) return real != 0;
  require(value.scalar()->dtype() != float32 || std::abs(real) < 0x1p63, op, "{} cannot hold {}", input.dtype(), real);
  return value.scalar()->integer();
}

Tensor floor(const Tensor& input) { return to_whole(Elementwise::floor, input); }
Tensor ceil(const Tensor& input) { return to_whole(Elementwise::ceil, input); }
Tensor round(const Tensor& input) { return to_whole(Elementwise::round, input); }

Tensor pow(const Operand& base, const Operand& exponent) {
  const bool squares = !base.scalar() && exponent.scalar() && exponent.scalar()->real() == 2;
  if (squares && is_floating_point(base.tensor().dtype())) return square(base.tensor());
  return pointwise(Elementwise::pow, {base, exponent});
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return pointwise(Elementwise::lerp, {start, end, weight});
}

Tensor logical_not(const Tensor& input) { return input == false; }
Tensor isnan(const Tensor& input) { return pointwise(Elementwise::ne, {input, input}); }
Tensor isinf(const Tensor& input) { return abs(input.detach()) == infinity; }
Tensor isfinite(const Tensor& input) { return abs(input.detach()) < infinity; }

Tensor operator&(const Tensor& a, const Tensor& b) { return logical_and(as_mask("&", a), as_mask("&", b)); }
Tensor operator|(const Tensor& a, const Tensor& b) { return logical_or(as_mask("|", a), as_mask("|", b)); }
Tensor operator^(const Tensor& a, const Tensor& b) { return logical_xor(as_mask("^", a), as_mask("^", b)); }
Tensor operator~(const Tensor& input) { return logical_not(as_mask("~", input)); }

Tensor clamp(const Tensor& input, const ClampOptions& options) {
  const auto [low, high] = detail::clamp_bounds("clamp", input, options);
  return pointwise(Elementwise::clamp, {input, low, high});
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  return pointwise(Elementwise::where, {mask, detail::fill_value("masked_fill", input, mask, value), input});
}

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  require(condition.dtype() == boolean, "where", "expected a bool condition, got {}", condition.dtype());
  return pointwise(Elementwise::where, {condition, input, other});
}

bool equal(const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && (a == b).all().item<bool>(); }

Tensor isclose(const Tensor& input, const Tensor& other, AllcloseOptions options) {
  detail::broadcast("isclose", input.shape(), other.shape());
  const Tensor a = input.detach().to(float64);
  const Tensor b = other.detach().to(float64);
  const DetectAnomalyGuard may_subtract_infinities{false};
  const Tensor distance = abs(a - b);
  const Tensor close = (a == b) | ((distance < infinity) & (distance <= options.atol + options.rtol * abs(b)));
  return options.equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

bool allclose(const Tensor& input, const Tensor& other, AllcloseOptions options) {
  return isclose(input, other, options).all().item<bool>();
}

Tensor Tensor::abs() const { return autograd::abs(*this); }
Tensor Tensor::sign() const { return autograd::sign(*this); }
Tensor Tensor::floor() const { return autograd::floor(*this); }
Tensor Tensor::ceil() const { return autograd::ceil(*this); }
Tensor Tensor::round() const { return autograd::round(*this); }
Tensor Tensor::square() const { return autograd::square(*this); }
Tensor Tensor::reciprocal() const { return autograd::reciprocal(*this); }
Tensor Tensor::exp() const { return autograd::exp(*this); }
Tensor Tensor::expm1() const { return autograd::expm1(*this); }
Tensor Tensor::log() const { return autograd::log(*this); }
Tensor Tensor::log1p() const { return autograd::log1p(*this); }
Tensor Tensor::sqrt() const { return autograd::sqrt(*this); }
Tensor Tensor::rsqrt() const { return autograd::rsqrt(*this); }
Tensor Tensor::sin() const { return autograd::sin(*this); }
Tensor Tensor::cos() const { return autograd::cos(*this); }
Tensor Tensor::tanh() const { return autograd::tanh(*this); }
Tensor Tensor::erf() const { return autograd::erf(*this); }
Tensor Tensor::sigmoid() const { return autograd::sigmoid(*this); }
Tensor Tensor::relu() const { return autograd::relu(*this); }
Tensor Tensor::isnan() const { return autograd::isnan(*this); }
Tensor Tensor::isinf() const { return autograd::isinf(*this); }
Tensor Tensor::isfinite() const { return autograd::isfinite(*this); }
Tensor Tensor::logical_not() const { return autograd::logical_not(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return autograd::pow(*this, exponent); }
Tensor Tensor::lerp(const Operand& end, const Operand& weight) const { return autograd::lerp(*this, end, weight); }
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return autograd::masked_fill(*this, mask, value);
}
Tensor Tensor::clamp(const ClampOptions& options) const { return autograd::clamp(*this, options); }
Tensor Tensor::matmul(const Tensor& other) const { return autograd::matmul(*this, other); }

}  // namespace autograd
