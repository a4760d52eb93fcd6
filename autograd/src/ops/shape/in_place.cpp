#include "ops/shape/in_place.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/view_history.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd {
namespace detail {
namespace {

bool shares_memory(const Operand& operand, const Tensor& target) {
  return !operand.scalar() && operand.tensor().impl()->storage == target.impl()->storage;
}

bool coincides(const Layout& a, const Layout& b) {
  return a.offset == b.offset && a.shape == b.shape && a.has_strides(b.strides);
}

void require_to_hold(std::string_view op, const Tensor& target, DType result) {
  require(is_floating_point(target.dtype()) ||
              (!is_floating_point(result) && (target.dtype() != boolean || result == boolean)),
          op, "the result is {}, which a {} tensor cannot hold", result, target.dtype());
}

void overwrite(std::string_view name, const Tensor& target, Function function, std::vector<Operand> operands) {
  // An operand that overlaps the target in any way but element for element would be read after it was overwritten.
  for (Operand& operand : operands) {
    if (shares_memory(operand, target) && !coincides(layout_of(operand.tensor()), layout_of(target))) {
      operand = operand.tensor().clone();
    }
  }
  Tensors inputs;
  Pointwise op;
  if (function != Function::copy) {
    op = describe(function, operands, inputs);
    require_to_hold(name, target, op.result.dtype);
  } else if (const std::optional<Scalar>& number = operands[0].scalar()) {
    op = filling(target.dtype(), *number);
  } else {
    op = conversion(operands[0].tensor().dtype(), target.dtype());
    inputs.push_back(operands[0].tensor());
  }
  op.in_place = true;
  inputs.push_back(target);
  apply_all(std::move(op), inputs);
}

/// Computes the new value out of place from a copy of the old, so that its node saves nothing that is about to change,
/// and then gives the target that value and its history.
void overwrite_with_history(std::string_view name, const Tensor& target, Function function,
                            std::vector<Operand> operands) {
  for (const Tensor& changed : {target, base_of(target)}) {
    require<Error>(!changed.defined() || !changed.is_leaf() || !changed.requires_grad(), name,
                   "a leaf that requires grad cannot be changed in place, itself or through a view; use a NoGradGuard");
  }

  // A copy is written as a `where`, so that the old value gets a gradient of zero rather than none.
  if (function == Function::copy) {
    function = Function::where;
    operands.insert(operands.begin(), {false, target});
  }
  for (Operand& operand : operands) {
    if (shares_memory(operand, target)) operand = operand.tensor().clone();
  }
  const Tensor value = pointwise(function, operands);
  require_to_hold(name, target, value.dtype());
  const Tensor after = value.to(target.dtype());
  take_history(name, target, after);
  const NoGradGuard no_grad;
  overwrite(name, target, Function::copy, {after});
}

/// Random numbers for `target` are drawn and shifted in its compute type, so that a half type is rounded once.
TensorOptions for_drawing(std::string_view op, const Tensor& target) {
  require(is_floating_point(target.dtype()), op, "expected a floating-point type, got {}", target.dtype());
  return {compute_type(target.dtype()), target.device()};
}

}  // namespace

bool records_change(std::string_view op, const Tensor& target, std::span<const Operand> operands) {
  if (!is_grad_enabled()) return false;
  const auto is_tracked = [&](const Operand& operand) {
    if (!operand.tensor().defined()) return false;
    refresh_history(op, operand.tensor());
    return operand.tensor().requires_grad();
  };
  return is_tracked(target) || is_tracked(base_of(target)) || std::ranges::any_of(operands, is_tracked);
}

Tensor update(std::string_view op, const Tensor& target, Function function, std::vector<Operand> operands) {
  require(!layout_of(target).is_expanded(), op, "several elements of an expanded tensor share one address; clone it");
  for (const Operand& operand : operands) {
    if (operand.scalar()) continue;
    const Shape& shape = operand.tensor().shape();
    require(shape == target.shape() || broadcast(op, target.shape(), shape) == target.shape(), op,
            "expected an operand that broadcasts to {}, got {}", target.shape(), shape);
  }
  const bool loses_gradient = function == Function::copy && !is_floating_point(target.dtype());
  const bool recorded = !loses_gradient && records_change(op, target, operands);
  (recorded ? overwrite_with_history : overwrite)(op, target, function, std::move(operands));
  return target;
}

}  // namespace detail

using Elementwise = kernels::Function;
using detail::require;
using detail::update;

// NOLINTBEGIN(*-identifier-naming)
Tensor Tensor::copy_(const Tensor& source) const {
  return update("copy_", *this, Elementwise::copy, {source.to(device())});
}
Tensor Tensor::fill_(Scalar value) const { return update("fill_", *this, Elementwise::copy, {value}); }
Tensor Tensor::add_(const Operand& other) const { return update("add_", *this, Elementwise::add, {*this, other}); }
Tensor Tensor::sub_(const Operand& other) const { return update("sub_", *this, Elementwise::sub, {*this, other}); }
Tensor Tensor::mul_(const Operand& other) const { return update("mul_", *this, Elementwise::mul, {*this, other}); }
Tensor Tensor::div_(const Operand& other) const { return update("div_", *this, Elementwise::div, {*this, other}); }
Tensor Tensor::pow_(const Operand& exponent) const {
  return update("pow_", *this, Elementwise::pow, {*this, exponent});
}
Tensor Tensor::relu_() const { return update("relu_", *this, Elementwise::relu, {*this}); }

Tensor Tensor::clamp_(const ClampOptions& options) const {
  const auto [low, high] = detail::clamp_bounds("clamp_", *this, options);
  return update("clamp_", *this, Elementwise::clamp, {*this, low, high});
}

Tensor Tensor::lerp_(const Operand& end, const Operand& weight) const {
  return update("lerp_", *this, Elementwise::lerp, {*this, end, weight});
}

Tensor Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  constexpr std::string_view op = "masked_fill_";
  return update(op, *this, Elementwise::where, {mask, detail::fill_value(op, *this, mask, value), *this});
}

Tensor Tensor::uniform_(double from, double to) const {
  const TensorOptions wide = detail::for_drawing("uniform_", *this);
  require(from <= to && std::isfinite(wide.dtype == float64 ? to - from : static_cast<float>(to - from)), "uniform_",
          "expected from <= to, and a distance that {} holds, got {} and {}", *wide.dtype, from, to);
  const Tensor values = rand(shape(), wide).mul_(to - from).add_(from).to(dtype());
  // Rounding can reach the bound.
  return update("uniform_", *this, Elementwise::copy, {values.masked_fill_(values >= to, from)});
}

Tensor Tensor::normal_(double mean, double std) const {
  require(std >= 0, "normal_", "expected std >= 0, got {}", std);
  const Tensor values = randn(shape(), detail::for_drawing("normal_", *this));
  return update("normal_", *this, Elementwise::copy, {values.mul_(std).add_(mean)});
}

Tensor Tensor::bernoulli_(double p) const {
  require(p >= 0 && p <= 1, "bernoulli_", "expected p in [0, 1], got {}", p);
  return update("bernoulli_", *this, Elementwise::copy, {rand(shape(), {.device = device()}) < p});
}
// NOLINTEND(*-identifier-naming)

}  // namespace autograd
