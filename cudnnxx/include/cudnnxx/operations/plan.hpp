#pragma once

/// \file
/// What the families in this folder share: the common sets of operands and the two verbs.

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
  Described(Erased erased, Location where) : erased_{std::move(erased)} {
    at(where, [&] { erased_.validate(); });
  }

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
  return detail::at(
      where, [&] { return detail::Access::erased(descriptor).plan(handle, detail::Pass::forward, policy, blend); });
}

/// Plans its gradient, to run on its `BackwardOperands`. `blend` applies to each gradient that is written.
template <class Descriptor>
[[nodiscard]] PlanFor<typename Descriptor::BackwardOperands> plan_backward(
    HandleView handle, const Descriptor& descriptor, const Policy& policy = {},
    Blend<typename Descriptor::ElementType> blend = {}, Location where = Location::current()) {
  static_assert(Floating<typename Descriptor::ElementType>,
                "cudnnxx: a gradient takes half, bfloat16, float or double data");
  return detail::at(
      where, [&] { return detail::Access::erased(descriptor).plan(handle, detail::Pass::backward, policy, blend); });
}

}  // namespace cudnnxx
