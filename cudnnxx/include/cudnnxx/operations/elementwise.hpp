#pragma once

/// \file
/// Arithmetic on whole tensors. An int8 result is rounded to the nearest value that int8 has.

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// What `plan_unary` applies.
enum class UnaryOp {
  sqrt,
  complement,  ///< 1 - x
};

/// What `plan_binary` applies. NaN propagates through all of them.
enum class BinaryOp { add, multiply, min, max };

/// `op(a_scale * a, b_scale * b)`, so a `b_scale` of -1 subtracts.
struct BinaryOptions {
  BinaryOp op = BinaryOp::add;
  double a_scale = 1;
  double b_scale = 1;
};

/// y = op(a, b). `y` may be `a`, or `b` if that has the same descriptor.
template <class T>
struct BinaryOperands {
  In<T> a;
  In<T> b;
  Out<T> y;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {a, b, y}; }
};

namespace detail {

/// A field's default that is instantiated only when the field is left out.
template <class Value>
Value required_value() {
  static_assert(never_for<Value>, "cudnnxx: a required operand was left out");
  return {};
}

}  // namespace detail

/// A tensor that is changed where it is, and a number that may differ from run to run.
template <class T>
struct InPlaceOperands {
  Out<T> y;
  Scalar<T> value = detail::required_value<Scalar<T>>();

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 2> erased() const {
    return {y, detail::Memory{const_cast<Scalar<T>*>(&value), 1, true}};
  }
};

namespace detail {

SharedPlan plan_unary(HandleView handle, UnaryOp op, const Layout& data, const Policy& policy, Blending blend);
SharedPlan plan_binary(HandleView handle, const BinaryOptions& options, const Layout& a, const Layout& b,
                       const Policy& policy, Blending blend);
SharedPlan plan_add(HandleView handle, const Layout& x, const Layout& y, const Policy& policy, Blending blend);
SharedPlan plan_set(HandleView handle, const Layout& y, const Policy& policy);
SharedPlan plan_scale(HandleView handle, const Layout& y, const Policy& policy);

template <class A, class AF, class B = A, class BF = AF>
constexpr void require_elementwise() {
  static_assert(rules::Elementwise<A, AF>,
                "cudnnxx: an elementwise operation takes half, bfloat16, float, double or int8 data of rank 5 at most");
  static_assert(std::same_as<A, B>, "cudnnxx: both tensors must have the same element type");
  static_assert(AF::rank == BF::rank, "cudnnxx: both tensors must have the same rank");
}

}  // namespace detail

/// y = op(x). `data` describes both, and `y` may be `x`.
template <class T, class F>
[[nodiscard]] PlanFor<UnaryOperands<T>> plan_unary(HandleView handle, UnaryOp op, const TensorDescriptor<T, F>& data,
                                                   const Policy& policy = {}, std::type_identity_t<Blend<T>> blend = {},
                                                   Location where = Location::current()) {
  detail::require_elementwise<T, F>();
  return detail::at(where, [&] { return detail::plan_unary(handle, op, detail::layout_of(data), policy, blend); });
}

/// y = op(a, b), where `a` describes y too. Each dimension of `b` is that of `a`, or 1 to repeat it; anything else
/// throws `InvalidArgument`.
template <class A, class AF, class B, class BF>
[[nodiscard]] PlanFor<BinaryOperands<A>> plan_binary(HandleView handle, const BinaryOptions& options,
                                                     const TensorDescriptor<A, AF>& a, const TensorDescriptor<B, BF>& b,
                                                     const Policy& policy = {},
                                                     std::type_identity_t<Blend<A>> blend = {},
                                                     Location where = Location::current()) {
  detail::require_elementwise<A, AF, B, BF>();
  return detail::at(where, [&] {
    return detail::plan_binary(handle, options, detail::layout_of(a), detail::layout_of(b), policy, blend);
  });
}

/// y += x, as for a bias. Each dimension of `x` is that of `y`, or 1 to repeat it; anything else throws
/// `InvalidArgument`. A `blend` that you give must name its beta too, or y is overwritten.
template <class X, class XF, class Y, class YF>
[[nodiscard]] PlanFor<UnaryOperands<Y>> plan_add(HandleView handle, const TensorDescriptor<X, XF>& x,
                                                 const TensorDescriptor<Y, YF>& y, const Policy& policy = {},
                                                 std::type_identity_t<Blend<Y>> blend = {.alpha = 1, .beta = 1},
                                                 Location where = Location::current()) {
  detail::require_elementwise<Y, YF, X, XF>();
  return detail::at(
      where, [&] { return detail::plan_add(handle, detail::layout_of(x), detail::layout_of(y), policy, blend); });
}

/// y = value, for each element but not the gaps between them.
template <class T, class F>
[[nodiscard]] PlanFor<InPlaceOperands<T>> plan_set(HandleView handle, const TensorDescriptor<T, F>& y,
                                                   const Policy& policy = {}, Location where = Location::current()) {
  static_assert(rules::Set<T, F>, "cudnnxx: set takes half, bfloat16, float, double or int8 data");
  return detail::at(where, [&] { return detail::plan_set(handle, detail::layout_of(y), policy); });
}

/// y *= value.
template <class T, class F>
[[nodiscard]] PlanFor<InPlaceOperands<T>> plan_scale(HandleView handle, const TensorDescriptor<T, F>& y,
                                                     const Policy& policy = {}, Location where = Location::current()) {
  static_assert(rules::Scale<T, F>, "cudnnxx: scale takes half, bfloat16, float or double data");
  return detail::at(where, [&] { return detail::plan_scale(handle, detail::layout_of(y), policy); });
}

}  // namespace cudnnxx
