// Each function of kernels/functions.hpp as an op: its gradient, and its public name.
#include <bitset>
#include <numbers>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "ops/elementwise/pointwise.hpp"

namespace autograd::detail {
namespace {

/// The operands a, b and c, and the result y, as bits and as places in the saved list.
enum Slot : std::uint8_t { slot_a, slot_b, slot_c, slot_y };
constexpr unsigned uses_a = 1U << slot_a;
constexpr unsigned uses_b = 1U << slot_b;
constexpr unsigned uses_c = 1U << slot_c;
constexpr unsigned uses_y = 1U << slot_y;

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
    case Function::mish_backward: {
      const Tensor gate = tanh(pointwise(Function::softplus, {x, 1, 20}));
      return g * (gate + x * sigmoid(x) * (1 - gate * gate));
    }
    case Function::hardswish_backward: return where(x <= -3, 0, where(x >= 3, g, g * (x / 3 + 0.5)));
    case Function::leaky_relu_backward: return where(x > 0, g, g * setting);
    default: return where(x > 0, g, g * setting * exp(x.clamp({.max = 0})));
  }
}

/// The gradient of an activation: one kernel, unless it is to be differentiated in turn.
Tensor by_row(Function row, const Tensor& g, const Operand& x, const Operand& setting = 0) {
  if (is_grad_enabled()) return composite(row, g, x.tensor(), setting);
  return kernels::info(row).arity == 2 ? pointwise(row, {g, x}) : pointwise(row, {g, x, setting});
}

// ROW(function, what the gradient of operand k reads, that gradient). It can use g, the gradient of the result, and
// those of a, b, c and y that it reads; x is a as a tensor, `own` is operand k, and `other` the other of two.
// clang-format off
#define AUTOGRAD_GRADIENTS(ROW)                                                                                        \
  ROW(copy,         0,                                  g)                                                             \
  ROW(neg,          0,                                  -g)                                                            \
  ROW(abs,          uses_a,                             g * sign(x))                                                   \
  ROW(sign,         0,                                  zeros_like(g))                                                 \
  ROW(floor,        0,                                  zeros_like(g))                                                 \
  ROW(ceil,         0,                                  zeros_like(g))                                                 \
  ROW(round,        0,                                  zeros_like(g))                                                 \
  ROW(square,       uses_a,                             g * (2 * a))                                                   \
  ROW(reciprocal,   uses_y,                             -g * (y * y))                                                  \
  ROW(exp,          uses_y,                             g * y)                                                         \
  ROW(expm1,        uses_y,                             g * (y + 1))                                                   \
  ROW(log,          uses_a,                             g / a)                                                         \
  ROW(log1p,        uses_a,                             g / (a + 1))                                                   \
  ROW(sqrt,         uses_y,                             g / (2 * y))                                                   \
  ROW(rsqrt,        uses_y,                             -0.5 * g * pow(y, 3))                                          \
  ROW(sin,          uses_a,                             g * cos(x))                                                    \
  ROW(cos,          uses_a,                             -g * sin(x))                                                   \
  ROW(erf,          uses_a,                             g * (2 * std::numbers::inv_sqrtpi) * exp(-square(x)))          \
  ROW(relu,         uses_y,                             by_row(Function::relu_backward, g, y))                         \
  ROW(tanh,         uses_y,                             by_row(Function::tanh_backward, g, y))                         \
  ROW(sigmoid,      uses_y,                             by_row(Function::sigmoid_backward, g, y))                      \
  ROW(silu,         uses_a,                             by_row(Function::silu_backward, g, a))                         \
  ROW(gelu,         uses_a,                             by_row(Function::gelu_backward, g, a))                         \
  ROW(gelu_tanh,    uses_a,                             by_row(Function::gelu_tanh_backward, g, a))                    \
  ROW(mish,         uses_a,                             by_row(Function::mish_backward, g, a))                         \
  ROW(hardswish,    uses_a,                             by_row(Function::hardswish_backward, g, a))                    \
  ROW(hardsigmoid,  uses_a,                             where(abs(x) >= 3, 0, g / 6))                                  \
  ROW(logsigmoid,   uses_a,                             g * sigmoid(-x))                                               \
  ROW(leaky_relu,   uses_a,                             by_row(Function::leaky_relu_backward, g, a, b))                \
  ROW(elu,          uses_a,                             by_row(Function::elu_backward, g, a, b))                       \
  ROW(softplus,     uses_a,                             where(a * b > c, g, g * sigmoid(a * b)))                       \
  ROW(add,          0,                                  g)                                                             \
  ROW(sub,          0,                                  k == 0 ? g : -g)                                               \
  ROW(mul,          k == 0 ? uses_b : uses_a,           g * other)                                                     \
  ROW(div,          k == 0 ? uses_b : uses_a | uses_b,  k == 0 ? g / b : -g * (a / b / b))                             \
  ROW(floor_divide, 0,                                  zeros_like(g))                                                 \
  ROW(remainder,    k == 0 ? 0 : uses_a | uses_b,       k == 0 ? g : -g * floor_divide(a, b))                          \
  ROW(pow,          uses_a | uses_b,                    power_gradient(k, g, a, b))                                    \
  ROW(maximum,      uses_a | uses_b,                    where(own == other, g / 2, where(own < other, 0, g)))          \
  ROW(minimum,      uses_a | uses_b,                    where(own == other, g / 2, where(own > other, 0, g)))          \
  ROW(multiply_add, k == 0 ? uses_b : k == 1 ? uses_a : 0, k == 2 ? g : g * other)                                     \
  ROW(clamp,        uses_a,                             where(logical_and(a >= b, a <= c), g, 0))                      \
  ROW(where,        uses_a,                             pointwise(function, {a, k == 1 ? Operand{g} : 0, k == 1 ? 0 : Operand{g}})) \
  ROW(lerp,         k == 2 ? uses_a | uses_b : uses_c,  g * (k == 2 ? as_tensor(b, g) - a : k == 1 ? c : complement(c)))
// clang-format on

unsigned reads(Function function, int k) {
#define AUTOGRAD_ROW(name, uses, ...) \
  if (function == Function::name) return (uses);
  AUTOGRAD_GRADIENTS(AUTOGRAD_ROW)
#undef AUTOGRAD_ROW
  return 0;
}

Tensor gradient(Function function, int k, const Tensor& g, const std::vector<Operand>& operands, const Tensor& y) {
  const Operand& a = operands[slot_a];
  const Operand& b = operands[slot_b];
  const Operand& c = operands[slot_c];
  const Tensor& x = a.tensor();
  const Operand& own = operands[k];
  const Operand& other = k == 0 ? b : a;
#define AUTOGRAD_ROW(name, uses, ...) \
  if (function == Function::name) return __VA_ARGS__;
  AUTOGRAD_GRADIENTS(AUTOGRAD_ROW)
#undef AUTOGRAD_ROW
  fail<Error>(kernels::info(function).name, "this operation has no gradient");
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

namespace autograd {

using Elementwise = kernels::Function;
using detail::pointwise;

Tensor operator-(const Tensor& input) { return pointwise(Elementwise::neg, {input}); }
Tensor Tensor::abs() const { return pointwise(Elementwise::abs, {*this}); }
Tensor Tensor::sign() const { return pointwise(Elementwise::sign, {*this}); }
Tensor Tensor::square() const { return dtype() == boolean ? pow(2) : pointwise(Elementwise::square, {*this}); }
Tensor Tensor::relu() const { return pointwise(Elementwise::relu, {*this}); }
Tensor Tensor::reciprocal() const { return pointwise(Elementwise::reciprocal, {*this}); }
Tensor Tensor::exp() const { return pointwise(Elementwise::exp, {*this}); }
Tensor Tensor::expm1() const { return pointwise(Elementwise::expm1, {*this}); }
Tensor Tensor::log() const { return pointwise(Elementwise::log, {*this}); }
Tensor Tensor::log1p() const { return pointwise(Elementwise::log1p, {*this}); }
Tensor Tensor::sqrt() const { return pointwise(Elementwise::sqrt, {*this}); }
Tensor Tensor::rsqrt() const { return pointwise(Elementwise::rsqrt, {*this}); }
Tensor Tensor::sin() const { return pointwise(Elementwise::sin, {*this}); }
Tensor Tensor::cos() const { return pointwise(Elementwise::cos, {*this}); }
Tensor Tensor::tanh() const { return pointwise(Elementwise::tanh, {*this}); }
Tensor Tensor::erf() const { return pointwise(Elementwise::erf, {*this}); }
Tensor Tensor::sigmoid() const { return pointwise(Elementwise::sigmoid, {*this}); }
Tensor operator+(const Operand& a, const Operand& b) { return pointwise(Elementwise::add, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return pointwise(Elementwise::sub, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return pointwise(Elementwise::mul, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return pointwise(Elementwise::div, {a, b}); }
Tensor floor_divide(const Operand& a, const Operand& b) { return pointwise(Elementwise::floor_divide, {a, b}); }
Tensor remainder(const Operand& a, const Operand& b) { return pointwise(Elementwise::remainder, {a, b}); }
Tensor maximum(const Operand& a, const Operand& b) { return pointwise(Elementwise::maximum, {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return pointwise(Elementwise::minimum, {a, b}); }
Tensor operator==(const Operand& a, const Operand& b) { return pointwise(Elementwise::eq, {a, b}); }
Tensor operator!=(const Operand& a, const Operand& b) { return pointwise(Elementwise::ne, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return pointwise(Elementwise::lt, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return pointwise(Elementwise::le, {a, b}); }
Tensor operator>(const Operand& a, const Operand& b) { return pointwise(Elementwise::gt, {a, b}); }
Tensor operator>=(const Operand& a, const Operand& b) { return pointwise(Elementwise::ge, {a, b}); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return pointwise(Elementwise::logical_and, {a, b}); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return pointwise(Elementwise::logical_or, {a, b}); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return pointwise(Elementwise::logical_xor, {a, b}); }

}  // namespace autograd
