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

Tensor Tensor::floor() const { return to_whole(Elementwise::floor, *this); }
Tensor Tensor::ceil() const { return to_whole(Elementwise::ceil, *this); }
Tensor Tensor::round() const { return to_whole(Elementwise::round, *this); }

Tensor pow(const Operand& base, const Operand& exponent) {
  const bool squares = !base.scalar() && exponent.scalar() && exponent.scalar()->real() == 2;
  if (squares && is_floating_point(base.tensor().dtype())) return square(base.tensor());
  return pointwise(Elementwise::pow, {base, exponent});
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return pointwise(Elementwise::lerp, {start, end, weight});
}

Tensor Tensor::logical_not() const { return *this == false; }
Tensor Tensor::isnan() const { return pointwise(Elementwise::ne, {*this, *this}); }
Tensor Tensor::isinf() const { return detach().abs() == infinity; }
Tensor Tensor::isfinite() const { return detach().abs() < infinity; }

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

Tensor Tensor::pow(const Operand& exponent) const { return autograd::pow(*this, exponent); }
Tensor Tensor::lerp(const Operand& end, const Operand& weight) const { return autograd::lerp(*this, end, weight); }
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return autograd::masked_fill(*this, mask, value);
}
Tensor Tensor::clamp(const ClampOptions& options) const { return autograd::clamp(*this, options); }
Tensor Tensor::matmul(const Tensor& other) const { return autograd::matmul(*this, other); }

}  // namespace autograd
