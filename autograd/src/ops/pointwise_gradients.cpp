#include <bitset>
#include <numbers>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "ops/pointwise.hpp"

namespace autograd::detail {
namespace {

/// The operands a, b and c, and the result y, as bits and as places in the saved list.
enum Slot : std::uint8_t { slot_a, slot_b, slot_c, slot_y };
constexpr unsigned uses_a = 1U << slot_a;
constexpr unsigned uses_b = 1U << slot_b;
constexpr unsigned uses_c = 1U << slot_c;
constexpr unsigned uses_y = 1U << slot_y;

/// What the gradient of operand `k` reads.
unsigned reads(Function function, int k) {
  switch (function) {
    case Function::copy:
    case Function::neg:
    case Function::sign:
    case Function::floor:
    case Function::ceil:
    case Function::round:
    case Function::floor_divide:
    case Function::add:
    case Function::sub: return 0;
    case Function::relu:
    case Function::reciprocal:
    case Function::exp:
    case Function::expm1:
    case Function::sqrt:
    case Function::rsqrt:
    case Function::tanh:
    case Function::sigmoid: return uses_y;
    case Function::mul: return k == 0 ? uses_b : uses_a;
    case Function::div: return k == 0 ? uses_b : uses_a | uses_b;
    case Function::remainder: return k == 0 ? 0 : uses_a | uses_b;
    case Function::lerp: return k == 2 ? uses_a | uses_b : uses_c;
    case Function::where: return uses_a;
    default: return uses_a | uses_b;
  }
}

Tensor as_tensor(const Operand& operand, const Tensor& like) {
  return operand.scalar() ? full({}, *operand.scalar(), {like.dtype(), like.device()}) : operand.tensor();
}

Operand complement(const Operand& weight) {
  return weight.scalar() ? Operand{1 - weight.scalar()->real()} : 1 - weight;
}

Tensor power_gradient(int k, const Tensor& g, const Operand& a, const Operand& b) {
  if (k == 1) {
    const Tensor base = as_tensor(a, g);
    return g * where(logical_and(base == 0, b >= 0), 0, pow(base, b) * log(base));
  }
  if (!b.scalar()) return where(b == 0, 0, g * b * pow(a, b - 1));
  const double exponent = b.scalar()->real();
  return exponent == 0 ? zeros_like(g) : g * (exponent * pow(a, exponent - 1));
}

/// A row that ends in _backward, written in functions that have gradients of their own.
Tensor composite(Function row, const Tensor& g, const Tensor& x, const Operand& setting) {
  const auto gated_slope = [&](const Tensor& gate, const Operand& slope) {
    return gate * (1 + x * (1 - gate) * slope);
  };
  switch (row) {
    case Function::relu_backward: return where(x <= 0, 0, g);
    case Function::tanh_backward: return g * (1 - x * x);
    case Function::sigmoid_backward: return g * x * (1 - x);
    case Function::silu_backward: return g * gated_slope(sigmoid(x), 1);
    case Function::gelu_backward:
      return g * (0.5 + 0.5 * erf(x * kernels::inverse_sqrt_2) + x * kernels::inverse_sqrt_2_pi * exp(-0.5 * x * x));
    case Function::gelu_tanh_backward: {
      const Tensor cubic = kernels::gelu_cubic * x * x;
      return g * gated_slope(sigmoid(x * (kernels::gelu_linear + cubic)), kernels::gelu_linear + 3 * cubic);
    }
    case Function::leaky_relu_backward: return where(x > 0, g, g * setting);
    default: return where(x > 0, g, g * setting * exp(x.clamp({.max = 0})));
  }
}

/// The gradient of an activation: one kernel, unless it is to be differentiated in turn.
Tensor activation_gradient(Function row, const Tensor& g, const Operand& x, const Operand& setting = 0) {
  if (is_grad_enabled()) return composite(row, g, x.tensor(), setting);
  return kernels::info(row).arity == 2 ? pointwise(row, {g, x}) : pointwise(row, {g, x, setting});
}

/// The gradient of operand `k`, given `g`, that of the result.
Tensor gradient(Function function, int k, const Tensor& g, const std::vector<Operand>& x, const Tensor& y) {
  const Operand& a = x[slot_a];
  const Operand& b = x[slot_b];
  const Operand& c = x[slot_c];
  const Operand& own = x[k];
  const Operand& other = k == 0 ? b : a;
  switch (function) {
    case Function::copy:
    case Function::add: return g;
    case Function::neg: return -g;
    case Function::abs: return g * sign(a.tensor());
    case Function::sign:
    case Function::floor:
    case Function::ceil:
    case Function::round:
    case Function::floor_divide: return zeros_like(g);
    case Function::square: return g * (2 * a);
    case Function::reciprocal: return -g * (y * y);
    case Function::exp: return g * y;
    case Function::expm1: return g * (y + 1);
    case Function::log: return g / a;
    case Function::log1p: return g / (a + 1);
    case Function::sqrt: return g / (2 * y);
    case Function::rsqrt: return -0.5 * g * pow(y, 3);
    case Function::sin: return g * cos(a.tensor());
    case Function::cos: return -g * sin(a.tensor());
    case Function::erf: return g * (2 * std::numbers::inv_sqrtpi) * exp(-square(a.tensor()));
    case Function::relu: return activation_gradient(Function::relu_backward, g, y);
    case Function::tanh: return activation_gradient(Function::tanh_backward, g, y);
    case Function::sigmoid: return activation_gradient(Function::sigmoid_backward, g, y);
    case Function::silu: return activation_gradient(Function::silu_backward, g, a);
    case Function::gelu: return activation_gradient(Function::gelu_backward, g, a);
    case Function::gelu_tanh: return activation_gradient(Function::gelu_tanh_backward, g, a);
    case Function::leaky_relu: return activation_gradient(Function::leaky_relu_backward, g, a, b);
    case Function::elu: return activation_gradient(Function::elu_backward, g, a, b);
    case Function::logsigmoid: return g * sigmoid(-a.tensor());
    case Function::softplus: {
      const Tensor scaled = a * b;
      return where(scaled > c, g, g * sigmoid(scaled));
    }
    case Function::sub: return k == 0 ? g : -g;
    case Function::mul: return g * other;
    case Function::div: return k == 0 ? g / b : -g * (a / b / b);
    case Function::remainder: return k == 0 ? g : -g * floor_divide(a, b);
    case Function::lerp: return k == 2 ? g * (as_tensor(b, g) - a) : k == 1 ? g * c : g * complement(c);
    case Function::pow: return power_gradient(k, g, a, b);
    case Function::maximum: return where(own == other, g / 2, where(own < other, 0, g));
    case Function::minimum: return where(own == other, g / 2, where(own > other, 0, g));
    case Function::clamp: return where(logical_and(a >= b, a <= c), g, 0);
    case Function::where: return k == 1 ? pointwise(Function::where, {a, g, 0}) : pointwise(Function::where, {a, 0, g});
    default: fail<Error>(kernels::info(function).name, "this operation has no gradient");
  }
}

}  // namespace

Tensors Pointwise::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const {
  Tensors saved(slot_y + 1);
  saved[slot_y] = outputs[0];
  std::bitset<slot_y + 1> wanted;
  for (int k = 0, next = 0; k < kernels::info(function).arity; ++k) {
    if (constants[k]) continue;
    if (needs[next]) wanted |= reads(function, k);
    saved[k] = inputs[next++];
  }
  bool any = false;
  for (std::size_t slot = 0; slot < saved.size(); ++slot) {
    if (!wanted[slot]) saved[slot] = {};
    any = any || saved[slot].defined();
  }
  return any ? saved : Tensors{};
}

Tensors Pointwise::backward(const Backward& context) const {
  const auto saved = [&](int slot) { return context.saved.empty() ? Tensor{} : context.saved[slot]; };
  std::vector<Operand> operands;
  for (const int k : {slot_a, slot_b, slot_c}) operands.push_back(constants[k] ? Operand{*constants[k]} : saved(k));

  Tensors grads;
  for (int k = 0; k < kernels::info(function).arity; ++k) {
    if (constants[k]) continue;
    grads.push_back(context.needs[grads.size()] ? gradient(function, k, context.grad(), operands, saved(slot_y))
                                                : Tensor{});
  }
  return grads;
}

}  // namespace autograd::detail
