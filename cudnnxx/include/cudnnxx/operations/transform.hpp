#pragma once

#include <cudnnxx/filter.hpp>
#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

namespace detail {

SharedPlan plan_transform(HandleView handle, const Layout& x, const Layout& y, const Policy& policy, Blending blend);

}  // namespace detail

/// Copies x into y, which may differ from it in format, strides and element type. Each is a `TensorDescriptor` or a
/// `FilterDescriptor`. An int8 result is rounded to the nearest value that int8 has. Throws `InvalidArgument`
/// if the shapes differ.
template <class From, class To>
[[nodiscard]] PlanFor<UnaryOperands<typename From::ElementType, typename To::ElementType>> plan_transform(
    HandleView handle, const From& x, const To& y, const Policy& policy = {},
    Blend<typename To::ElementType> blend = {}, Location where = Location::current()) {
  using X = typename From::ElementType;
  using Y = typename To::ElementType;
  static_assert(rules::Transform<X> && rules::Transform<Y>,
                "cudnnxx: a transform takes half, bfloat16, float, double or int8 data");
  static_assert(From::rank == To::rank, "cudnnxx: both tensors must have the same rank");
  return detail::at(
      where, [&] { return detail::plan_transform(handle, detail::layout_of(x), detail::layout_of(y), policy, blend); });
}

}  // namespace cudnnxx
