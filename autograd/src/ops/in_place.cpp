#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "core/graph.hpp"
#include "ops/copy.hpp"

namespace autograd {
namespace detail {
namespace {

/// An operand that overlaps the target in any way but element for element would be read after it was overwritten.
Operand apart_from(const Tensor& target, const Operand& operand) {
  if (operand.scalar() || operand.tensor().impl()->storage != target.impl()->storage) return operand;
  const Layout& a = layout_of(target);
  const Layout& b = layout_of(operand.tensor());
  return a.offset == b.offset && a.shape == b.shape && a.has_strides(b.strides) ? operand : operand.tensor().clone();
}

void overwrite(std::string_view name, const Tensor& target, Function function, const Operand& operand) {
  const Operand source = apart_from(target, operand);
  Tensors inputs;
  Pointwise op;
  if (function != Function::copy) {
    op = describe(function, {target, source}, inputs);
    const DType result = op.result.dtype;
    require(is_floating_point(target.dtype()) ||
                (!is_floating_point(result) && (target.dtype() != boolean || result == boolean)),
            name, "the result is {}, which a {} tensor cannot hold", result, target.dtype());
  } else if (source.scalar()) {
    op = conversion(source.scalar()->dtype() == float32 ? float64 : int64, target.dtype());
    op.constants[0] = source.scalar();
  } else {
    op = conversion(source.tensor().dtype(), target.dtype());
    inputs.push_back(source.tensor());
  }
  op.in_place = true;
  inputs.push_back(target);
  apply_all(std::move(op), inputs);
}

/// Computes the new value out of place from a copy of the old, so that its node saves nothing that is about to change,
/// and then gives the target that value and its history.
void overwrite_with_history(std::string_view name, const Tensor& target, Function function, const Operand& operand) {
  TensorImpl& impl = *target.impl();
  require<Error>(!target.is_leaf() || !target.requires_grad(), name,
                 "a leaf that requires grad cannot be changed in place; use a NoGradGuard");
  require<Error>(!impl.is_view || impl.storage.use_count() == 1, name,
                 "a view cannot be changed in place while gradients are recorded; use cat or where, or a NoGradGuard");

  const Tensor before = target.clone();
  const Operand source = !operand.scalar() && storage_of(operand.tensor()).serial == impl.storage->serial
                             ? Operand{operand.tensor().clone()}
                             : operand;
  // A copy is written as a `where`, so that the old value gets a gradient of zero rather than none.
  const Tensor value = function == Function::copy ? pointwise(Function::where, {false, before, source})
                                                  : pointwise(function, {before, source});
  require(is_floating_point(target.dtype()), name, "the result is {}, which a {} tensor cannot hold", value.dtype(),
          target.dtype());
  const Tensor after = value.to(target.dtype());
  {
    const NoGradGuard no_grad;
    overwrite(name, target, Function::copy, after);
  }
  impl.requires_grad = true;
  impl.producer = after.impl()->producer;
  impl.output = after.impl()->output;
  impl.is_view = false;
  ++impl.storage->rewrites;
}

Tensor update(std::string_view name, const Tensor& target, Function function, const Operand& operand) {
  require(!layout_of(target).is_expanded(), name, "several elements of an expanded tensor share one address; clone it");
  if (!operand.scalar()) {
    const Shape& shape = operand.tensor().shape();
    require(broadcast(name, target.shape(), shape) == target.shape(), name,
            "expected an operand that broadcasts to {}, got {}", target.shape(), shape);
  }
  const bool loses_gradient = function == Function::copy && !is_floating_point(target.dtype());
  const bool tracked = target.requires_grad() || (!operand.scalar() && operand.tensor().requires_grad());
  if (is_grad_enabled() && tracked && !loses_gradient) {
    overwrite_with_history(name, target, function, operand);
  } else {
    overwrite(name, target, function, operand);
  }
  return target;
}

}  // namespace
}  // namespace detail

using detail::Function;
using detail::update;

// NOLINTBEGIN(*-identifier-naming)
Tensor Tensor::copy_(const Tensor& source) const { return update("copy_", *this, Function::copy, source.to(device())); }
Tensor Tensor::fill_(Scalar value) const { return update("fill_", *this, Function::copy, value); }
Tensor Tensor::add_(const Operand& other) const { return update("add_", *this, Function::add, other); }
Tensor Tensor::sub_(const Operand& other) const { return update("sub_", *this, Function::sub, other); }
Tensor Tensor::mul_(const Operand& other) const { return update("mul_", *this, Function::mul, other); }
Tensor Tensor::div_(const Operand& other) const { return update("div_", *this, Function::div, other); }

Tensor Tensor::uniform_(double from, double to) const {
  detail::require(from <= to, "uniform_", "expected from <= to, got {} and {}", from, to);
  return update("uniform_", *this, Function::copy, rand(shape(), {dtype(), device()}).mul_(to - from).add_(from));
}

Tensor Tensor::normal_(double mean, double std) const {
  detail::require(std >= 0, "normal_", "expected std >= 0, got {}", std);
  return update("normal_", *this, Function::copy, randn(shape(), {dtype(), device()}).mul_(std).add_(mean));
}
// NOLINTEND(*-identifier-naming)

}  // namespace autograd
