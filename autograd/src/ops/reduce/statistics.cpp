// Reductions that are composed from those of reduce.hpp. Half types are widened first, and rounded once at the end.
#include <algorithm>
#include <cmath>

#include "autograd/math.hpp"
#include "base/check.hpp"
#include "base/layout.hpp"
#include "core/modes.hpp"
#include "ops/reduce/reduce.hpp"

namespace autograd {
namespace {

using Reducing = detail::Reduce::Kind;

void check_reals(std::string_view op, const Tensor& input, const Dims& dims) {
  detail::require(is_floating_point(input.dtype()), op, "expected a floating-point tensor, got {}; use to(float32)",
                  input.dtype());
  detail::dim_mask(op, dims.list(), input.dim());
}

Tensor widened(std::string_view op, const Tensor& input, const Dims& dims) {
  check_reals(op, input, dims);
  return input.to(detail::compute_type(input.dtype()));
}

Tensor spread(std::string_view op, Reducing kind, const Tensor& input, const Dims& dims, VarOptions options) {
  const Tensor x = widened(op, input, dims);
  // Without the correction, equal elements would lie a rounding away from their mean, and have a gradient.
  const Tensor rough = x.detach().mean(dims, {.keepdim = true});
  const Tensor mean = rough + (x - rough).mean(dims, {.keepdim = true});
  const std::int64_t count = x.numel() / std::max<std::int64_t>(mean.numel(), 1);
  const double divisor = std::max(static_cast<double>(count) - options.correction, 0.0);
  return detail::reduce_squares(kind, x - mean, dims, {options.keepdim}, divisor).to(input.dtype());
}

/// `input` to the power `p`, whose gradient at 0 is taken to be 0.
Tensor power_off_zero(const Tensor& input, double p) {
  const Tensor is_zero = input == 0;
  return input.masked_fill(is_zero, 1).pow(p).masked_fill(is_zero, 0);
}

/// For a `p` other than 2.
Tensor norm_of_magnitudes(const Tensor& magnitudes, double p, const Dims& dims, ReduceOptions options) {
  if (std::isinf(p)) return magnitudes.amax(dims, options);
  if (p == 1 || magnitudes.numel() == 0) return magnitudes.sum(dims, options);
  // In units of the largest, no power leaves the range. The result does not depend on the unit, nor does its gradient.
  const Tensor largest = magnitudes.detach().amax(dims, {.keepdim = true});
  const Tensor unit = largest.masked_fill((largest == 0) | largest.isinf(), 1);
  const Tensor root = power_off_zero(power_off_zero(magnitudes / unit, p).sum(dims, options), 1 / p);
  return root * unit.reshape(root.shape());
}

}  // namespace

Tensor Tensor::var(const Dims& dims, VarOptions options) const {
  return spread("var", Reducing::squares, *this, dims, options);
}

Tensor Tensor::std(const Dims& dims, VarOptions options) const {
  return spread("std", Reducing::root, *this, dims, options);
}

Tensor Tensor::norm(const NormOptions& options) const {
  const auto& [p, dims, keepdim] = options;
  detail::require(p > 0, "norm", "expected a positive p, got {}", p);
  check_reals("norm", *this, dims);
  const Tensor result = p == 2 ? detail::reduce_squares(Reducing::root, *this, dims, {keepdim}, 1)
                               : norm_of_magnitudes(widened("norm", *this, dims).abs(), p, dims, {keepdim});
  return result.to(detail::widened_by_autocast(dtype(), device()));
}

Tensor Tensor::logsumexp(const Dims& dims, ReduceOptions options) const {
  if (!is_floating_point(dtype())) return to(float32).logsumexp(dims, options);
  const Tensor x = widened("logsumexp", *this, dims);
  const DType result = detail::widened_by_autocast(dtype(), device());
  if (numel() == 0) return x.sum(dims, options).log().to(result);
  // The result does not depend on the shift, so no gradient need pass through it.
  const Tensor largest = x.detach().amax(dims, {.keepdim = true});
  const Tensor shift = largest.masked_fill(largest.isinf(), 0);
  const Tensor shifted = (x - shift).exp().sum(dims, options).log();
  return (shifted + shift.reshape(shifted.shape())).to(result);
}

}  // namespace autograd
