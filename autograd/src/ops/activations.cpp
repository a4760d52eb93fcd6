#include "autograd/functional/activations.hpp"

#include "ops/pointwise.hpp"

namespace autograd {
namespace {

using Elementwise = kernels::Function;
using detail::pointwise;

Tensor real(std::string_view op, const Tensor& input) {
  detail::require(is_floating_point(input.dtype()), op, "expected a floating-point tensor, got {}", input.dtype());
  return input;
}

}  // namespace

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
