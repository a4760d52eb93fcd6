#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/check.hpp"
#include "core/tensor_impl.hpp"

namespace autograd::detail {

/// One output of an op, as its shape rule describes it.
struct Result {
  enum class Memory : std::uint8_t {
    fresh,     ///< New memory, which the op fills.
    view,      ///< Another look at the memory of `input`. The op does not run.
    in_place,  ///< `input` itself, which the op changes.
  };

  Layout layout{};
  Memory memory = Memory::fresh;
  std::size_t input = 0;
  bool differentiable = true;

  static Result view(Layout layout) { return {std::move(layout), Memory::view}; }
  static Result in_place(std::size_t input) { return {{}, Memory::in_place, input, false}; }
  /// An output that only the op's own gradient uses.
  static Result auxiliary(Layout layout) { return {std::move(layout), Memory::fresh, 0, false}; }
};

/// What an op's gradient is given.
struct Backward {
  TensorSpan grads;                ///< Of each output; undefined for one that nothing used.
  TensorSpan saved;                ///< What `Op::save` returned.
  std::span<const Layout> inputs;  ///< The inputs' layouts.
  const std::vector<bool>& needs;  ///< For each input, whether its gradient is wanted.

  [[nodiscard]] const Tensor& grad() const { return grads[0]; }
};

/// An operation as data: a struct of attributes that holds no tensors and never changes, so a trace can keep it,
/// inspect it and run it again. One that runs has an `operator==` of its own, by which `compile` knows a step again.
class Op {
 public:
  virtual ~Op() = default;

  bool operator==(const Op&) const = default;
  [[nodiscard]] virtual std::string_view name() const = 0;

  /// The attributes that its `operator==` leaves out, which a plan can take as inputs.
  virtual void add_numbers(std::vector<std::int64_t>& /*numbers*/) const {}

  /// The shape rule. It looks at layouts only. By default there is one packed result like the first input.
  [[nodiscard]] virtual std::vector<Result> infer(TensorSpan inputs) const;

  /// Launches the kernel of the tensors' device. It calls no `apply` and allocates no tensors.
  virtual void run(TensorSpan /*inputs*/, TensorSpan /*outputs*/) const {}

  /// The inputs and outputs that `backward` will read. By default they are the inputs that are not real, such as
  /// indices.
  [[nodiscard]] virtual Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const;

  /// The gradient of each input, written in other ops. One that is not needed may be undefined. The engine sums each
  /// over the dimensions that were broadcast, and converts it to its input's type. Gradients are being recorded
  /// here exactly when the pass creates a graph, and then the saved tensors have their history.
  [[nodiscard]] virtual Tensors backward(const Backward& /*context*/) const {
    fail<Error>(name(), "this operation has no gradient");
  }
};

/// Whether any of the tensors that are defined holds a NaN. It reads them on the host.
bool has_nan(TensorSpan tensors);

/// Compares two ops of one kind.
using OpEquality = bool (*)(const Op&, const Op&);

/// The one way to use an op: checks it, makes its outputs, launches or traces it, and records it for backward. With no
/// `equality`, a step that has it is never known again.
Tensors apply(std::shared_ptr<const Op> op, TensorSpan inputs, OpEquality equality = nullptr);

template <std::derived_from<Op> Kind>
Tensors apply_all(Kind op, const Tensors& inputs) {
  OpEquality equality = nullptr;
  // The inherited operator, which compares nothing, has another type.
  if constexpr (requires { static_cast<bool (Kind::*)(const Kind&) const>(&Kind::operator==); }) {
    equality = [](const Op& a, const Op& b) { return static_cast<const Kind&>(a) == static_cast<const Kind&>(b); };
  }
  return detail::apply(std::make_shared<const Kind>(std::move(op)), TensorSpan{inputs}, equality);
}

/// Gives the first of the tensors that `forward` makes from `inputs`, with other ops and with no history. `op` is not
/// run, but recorded as their maker: it has the first one's gradient, and may save the others.
Tensor apply_composed(std::shared_ptr<const Op> op, const Tensors& inputs, const std::function<Tensors()>& forward);

/// The first output.
template <std::derived_from<Op> Kind>
Tensor apply_one(Kind op, const Tensors& inputs) {
  return std::move(apply_all(std::move(op), inputs).front());
}

}  // namespace autograd::detail
