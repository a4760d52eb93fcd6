#include "autograd/functional/activations.hpp"

#include "autograd/math.hpp"
#include "base/check.hpp"
#include "ops/elementwise/pointwise.hpp"

namespace autograd {
namespace {

using Elementwise = kernels::Function;
using detail::pointwise;

Tensor real(std::string_view op, const Tensor& input) {
  detail::require(is_floating_point(input.dtype()), op, "expected a floating-point tensor, got {}", input.dtype());
  return input;
}

}  // namespace

Tensor hardtanh(const Tensor& input, double min_val, double max_val) {
  detail::require(min_val <= max_val, "hardtanh", "expected min_val <= max_val, got {} and {}", min_val, max_val);
  return real("hardtanh", input).masked_fill(input <= min_val, min_val).masked_fill(input >= max_val, max_val);
}

Tensor relu6(const Tensor& input) {
  // Only a ReLU reads the input, so `compile` can fuse it with a batch norm or a convolution before it.
  const Tensor positive = relu(real("relu6", input));
  return positive.masked_fill(positive >= 6, 6);
}

Tensor hardsigmoid(const Tensor& input) { return pointwise(Elementwise::hardsigmoid, {real("hardsigmoid", input)}); }

Tensor hardswish(const Tensor& input) { return pointwise(Elementwise::hardswish, {real("hardswish", input)}); }

Tensor mish(const Tensor& input) { return pointwise(Elementwise::mish, {real("mish", input)}); }

Tensor leaky_relu(const Tensor& input, double negative_slope) {
  return pointwise(Elementwise::leaky_relu, {real("leaky_relu", input), negative_slope});
}

Tensor elu(const Tensor& input, double alpha) { return pointwise(Elementwise::elu, {real("elu", input), alpha}); }

Tensor gelu(const Tensor& input, GeluOptions options) {
  return pointwise(options.approximate == Approximate::tanh ? Elementwise::gelu_tanh : Elementwise::gelu,
                   {real("gelu", input)});
}

Tensor silu(const Tensor& input) { return pointwise(Elementwise::silu, {real("silu", input)}); }

Tensor softplus(const Tensor& input, SoftplusOptions options) {
  return pointwise(Elementwise::softplus, {real("softplus", input), options.beta, options.threshold});
}

Tensor logsigmoid(const Tensor& input) { return pointwise(Elementwise::logsigmoid, {real("logsigmoid", input)}); }

}  // namespace autograd
