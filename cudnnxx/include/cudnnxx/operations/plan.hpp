#pragma once

/// \file
/// What the families in this folder share: one plan template, the common sets of operands, and the two verbs.

#include <array>
#include <optional>

#include <cudnnxx/plan.hpp>
#include <cudnnxx/rules.hpp>
#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

namespace detail {

enum class Pass { forward, backward };

/// The base of a typed descriptor, which holds its run-time form.
template <class Erased>
class Described {
 public:
  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 protected:
  /// Throws `InvalidArgument` unless `erased` is valid.
  Described(Erased erased, Location where) : erased_{std::move(erased)} { erased_.validate(where); }

  [[nodiscard]] const Erased& erased() const noexcept { return erased_; }

 private:
  friend struct Access;

  Erased erased_;
};

template <class T>
Memory memory_of(const std::optional<Operand<T>>& operand) noexcept {
  return operand ? Memory(*operand) : Memory{};
}
inline Memory memory_of(NoOperand) noexcept { return {}; }

}  // namespace detail

/// A plan that runs on this set of named operands, such as `PlanFor<UnaryOperands<float>>`. Unless the operands or
/// their descriptor say otherwise, one that is written must not overlap another.
template <class NamedOperands>
class PlanFor : public Plan {
 public:
  using Plan::Plan;
  using Operands = NamedOperands;

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& operands, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    run(handle, detail::Access::memory(operands), workspace, where);
  }
};

/// y = f(x).
template <class X, class Y = X>
struct UnaryOperands {
  In<X> x;
  Out<Y> y;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 2> erased() const { return {x, y}; }
};

/// dx for y = f(x). `y` is what the forward pass gave, unblended.
template <class T>
struct UnaryBackwardOperands {
  In<T> x;
  In<T> y;
  In<T> dy;
  Out<T> dx;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 4> erased() const { return {x, y, dy, dx}; }
};

/// Plans the operation that the descriptor describes, to run on its `ForwardOperands`. `blend` applies to the tensor
/// that is written. Throws `NotSupported`, with each engine's reason, if none fits.
template <class Descriptor>
[[nodiscard]] PlanFor<typename Descriptor::ForwardOperands> plan_forward(
    HandleView handle, const Descriptor& descriptor, const Policy& policy = {},
    Blend<typename Descriptor::ElementType> blend = {}, Location where = Location::current()) {
  return PlanFor<typename Descriptor::ForwardOperands>{
      detail::Access::erased(descriptor).plan(handle, detail::Pass::forward, policy, blend, where)};
}

/// Plans its gradient, to run on its `BackwardOperands`. `blend` applies to each gradient that is written.
template <class Descriptor>
[[nodiscard]] PlanFor<typename Descriptor::BackwardOperands> plan_backward(
    HandleView handle, const Descriptor& descriptor, const Policy& policy = {},
    Blend<typename Descriptor::ElementType> blend = {}, Location where = Location::current()) {
  static_assert(Floating<typename Descriptor::ElementType>,
                "cudnnxx: a gradient takes half, bfloat16, float or double data");
  return PlanFor<typename Descriptor::BackwardOperands>{
      detail::Access::erased(descriptor).plan(handle, detail::Pass::backward, policy, blend, where)};
}

}  // namespace cudnnxx
