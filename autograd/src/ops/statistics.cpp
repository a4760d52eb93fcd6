// Reductions that are composed from sum and amax. Half types are widened first, and rounded once at the end.
#include <algorithm>
#include <cmath>

#include "autograd/math.hpp"
#include "core/check.hpp"
#include "core/layout.hpp"
#include "core/modes.hpp"

namespace autograd {
namespace {

Tensor widened(std::string_view op, const Tensor& input, const Dims& dims) {
  detail::require(is_floating_point(input.dtype()), op, "expected a floating-point tensor, got {}; use to(float32)",
                  input.dtype());
  detail::dim_mask(op, dims.list(), input.dim());
  return input.to(detail::compute_type(input.dtype()));
}

/// The `p`th root, whose gradient at 0 is taken to be 0.
Tensor root(const Tensor& input, double p) {
  const Tensor is_zero = input == 0;
  const Tensor positive = input.masked_fill(is_zero, 1);
  return (p == 2 ? positive.sqrt() : positive.pow(1 / p)).masked_fill(is_zero, 0);
}

Tensor variance(std::string_view op, const Tensor& input, const Dims& dims, VarOptions options) {
  const Tensor x = widened(op, input, dims);
  const Tensor squares = (x - x.mean(dims, {.keepdim = true})).square().sum(dims, {options.keepdim});
  const std::int64_t count = x.numel() / std::max<std::int64_t>(squares.numel(), 1);
  return squares / std::max(static_cast<double>(count) - options.correction, 0.0);
}

}  // namespace

Tensor Tensor::var(const Dims& dims, VarOptions options) const {
  return variance("var", *this, dims, options).to(dtype());
}

Tensor Tensor::std(const Dims& dims, VarOptions options) const {
  return root(variance("std", *this, dims, options), 2).to(dtype());
}

Tensor Tensor::norm(const NormOptions& options) const {
  const double p = options.p;
  detail::require(p > 0, "norm", "expected a positive p, got {}", p);
  const Tensor x = widened("norm", *this, options.dim);
  const auto total = [&](const Tensor& terms) { return terms.sum(options.dim, {options.keepdim}); };
  const Tensor result = std::isinf(p) ? x.abs().amax(options.dim, {options.keepdim})
                        : p == 1      ? total(x.abs())
                                      : root(total(p == 2 ? x.square() : x.abs().pow(p)), p);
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
