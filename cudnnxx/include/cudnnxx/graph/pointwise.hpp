#pragma once

/// \file
/// Operations on each element. They compute in float. Where two values meet, each dimension must be equal or 1 in
/// one of them, which is then repeated; a number is repeated in every dimension.

#include <cudnnxx/graph/value.hpp>

namespace cudnnxx {

namespace untyped {
class Value;
}

namespace detail::builder {

Edge unary(graph::Unary function, const Edge& x);
Edge binary(graph::Binary function, const Edge& a, const Edge& b);
Edge compare(graph::Comparison comparison, const Edge& a, const Edge& b);
Edge logical_and(const Edge& a, const Edge& b);
Edge logical_or(const Edge& a, const Edge& b);
Edge logical_not(const Edge& x);
Edge select(const Edge& condition, const Edge& a, const Edge& b);
Edge index(const Edge& x, int axis);
Edge cast(cudnnDataType_t type, const Edge& x);
Edge activate(const Activation& activation, const Edge& x);
Edge activate_backward(const Activation& activation, const Edge& x, const Edge& dy);

/// A function's enum brings its typed form into a call on untyped values too, where it must not be the better match.
template <class T>
concept Typed = !std::same_as<T, untyped::Value>;

/// The format of an operand of arithmetic: void for a number.
template <class Operand>
struct NumericFormat {
  static_assert(std::convertible_to<Operand, graph::Number>, "cudnnxx: an operand must be a graph's value or a number");
  using Type = void;
};
template <class T, class F>
struct NumericFormat<graph::Value<T, F>> {
  static_assert(!std::same_as<T, bool>, "cudnnxx: arithmetic takes no bool value; use select or cast");
  using Type = F;
};

/// The format of a result: the first packed one among its operands'.
template <class F, class G>
auto common_format() {
  if constexpr (std::is_void_v<F> || std::is_void_v<G>) {
    return std::type_identity<std::conditional_t<std::is_void_v<F>, G, F>>{};
  } else {
    require_same_format<F, G>();
    return std::type_identity<std::conditional_t<PackedFormat<F> || !PackedFormat<G>, F, G>>{};
  }
}
template <class F, class G>
using Common = typename decltype(common_format<F, G>())::type;

template <class A, class B>
using CommonOf = Common<typename NumericFormat<A>::Type, typename NumericFormat<B>::Type>;

template <class T, class A, class B>
auto result_of(const Edge& edge) {
  static_assert(!std::is_void_v<CommonOf<A, B>>, "cudnnxx: one of the two operands must be a graph's value");
  return graph::Value<T, CommonOf<A, B>>{edge};
}

template <class... T>
constexpr void require_bool() {
  static_assert((std::same_as<T, bool> && ...), "cudnnxx: a condition must be a bool value, such as compare gives");
}

}  // namespace detail::builder

namespace graph {

/// `function(x)`, as a float value.
template <class T, class F>
[[nodiscard]] auto pointwise(Unary function, const Value<T, F>& x, Location where = Location::current()) {
  namespace b = detail::builder;
  return b::result_of<float, Value<T, F>, Number>(detail::at(where, [&] { return b::unary(function, b::edge_of(x)); }));
}

/// `function(x, y)`, as a float value. One of the two may be a number.
template <detail::builder::Typed X, detail::builder::Typed Y>
[[nodiscard]] auto pointwise(Binary function, const X& x, const Y& y, Location where = Location::current()) {
  namespace b = detail::builder;
  return b::result_of<float, X, Y>(
      detail::at(where, [&] { return b::binary(function, b::edge_of(x), b::edge_of(y)); }));
}

/// Whether x stands to y as `comparison` says, as a bool value. One of the two may be a number. Integers are compared
/// exactly.
template <detail::builder::Typed X, detail::builder::Typed Y>
[[nodiscard]] auto compare(Comparison comparison, const X& x, const Y& y, Location where = Location::current()) {
  namespace b = detail::builder;
  return b::result_of<bool, X, Y>(
      detail::at(where, [&] { return b::compare(comparison, b::edge_of(x), b::edge_of(y)); }));
}

/// Where both bool values hold.
template <class T, class F, class U, class G>
[[nodiscard]] auto logical_and(const Value<T, F>& x, const Value<U, G>& y, Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_bool<T, U>();
  return Value<bool, b::Common<F, G>>{detail::at(where, [&] { return b::logical_and(b::edge_of(x), b::edge_of(y)); })};
}

/// Where either bool value holds.
template <class T, class F, class U, class G>
[[nodiscard]] auto logical_or(const Value<T, F>& x, const Value<U, G>& y, Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_bool<T, U>();
  return Value<bool, b::Common<F, G>>{detail::at(where, [&] { return b::logical_or(b::edge_of(x), b::edge_of(y)); })};
}

/// Where a bool value does not hold.
template <class T, class F>
[[nodiscard]] Value<bool, F> logical_not(const Value<T, F>& x, Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_bool<T>();
  return Value<bool, F>{detail::at(where, [&] { return b::logical_not(b::edge_of(x)); })};
}

/// x where the condition holds and y elsewhere, as a float value. One of x and y may be a number.
template <class T, class F, class X, class Y>
[[nodiscard]] auto select(const Value<T, F>& condition, const X& x, const Y& y, Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_bool<T>();
  return b::result_of<float, Value<float, b::Common<b::CommonOf<X, Y>, F>>, Number>(
      detail::at(where, [&] { return b::select(b::edge_of(condition), b::edge_of(x), b::edge_of(y)); }));
}

/// Each element's position along `axis`, in the shape of x.
template <class T, class F>
[[nodiscard]] Value<std::int32_t, F> index(const Value<T, F>& x, int axis, Location where = Location::current()) {
  namespace b = detail::builder;
  return Value<std::int32_t, F>{detail::at(where, [&] { return b::index(b::edge_of(x), axis); })};
}

/// x in another element type. It rounds to the nearest. An integer type saturates, and takes NaN as 0. FP8
/// saturates too, even from infinity. A bool holds unless x is 0.
template <class To, class T, class F>
[[nodiscard]] Value<To, F> cast(const Value<T, F>& x, Location where = Location::current()) {
  namespace b = detail::builder;
  static_assert(Element<To> && !std::same_as<To, double>, "cudnnxx: a cast gives an element type other than double");
  return Value<To, F>{detail::at(where, [&] { return b::cast(b::type_of<To>, b::edge_of(x)); })};
}

/// `activation(x)`, as a float value.
template <class T, class F>
[[nodiscard]] auto activate(const Activation& activation, const Value<T, F>& x, Location where = Location::current()) {
  namespace b = detail::builder;
  return b::result_of<float, Value<T, F>, Number>(
      detail::at(where, [&] { return b::activate(detail::Access::erased(activation), b::edge_of(x)); }));
}

/// max(x, 0), as a float value.
template <class T, class F>
[[nodiscard]] auto relu(const Value<T, F>& x, Location where = Location::current()) {
  return activate(Activation::relu(), x, where);
}

/// The gradient at the activation's output, named so that it cannot be taken for x.
template <class F>
struct ActivationBackwardArguments {
  Argument<F> dy;
};

/// The gradient at the activation's input x, which has the shape of `dy`.
template <class T, class F>
[[nodiscard]] auto activate_backward(const Activation& activation, const Value<T, F>& x,
                                     const std::type_identity_t<ActivationBackwardArguments<F>>& given,
                                     Location where = Location::current()) {
  namespace b = detail::builder;
  return b::result_of<float, Value<T, F>, Number>(detail::at(where, [&] {
    return b::activate_backward(detail::Access::erased(activation), b::edge_of(x), b::edge_of(given.dy));
  }));
}

}  // namespace graph

}  // namespace cudnnxx
