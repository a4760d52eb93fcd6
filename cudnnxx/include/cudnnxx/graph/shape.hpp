#pragma once

/// \file
/// Operations that move elements and keep their type. They count elements by rows, in the order N, C, then space,
/// whatever the format. A graph that has one runs in steps. Each throws `InvalidArgument` for an axis out of range.

#include <cudnnxx/graph/value.hpp>

namespace cudnnxx {

namespace graph {

/// Along one axis, every `step`th position from `start` up to, and without, `stop`.
struct Range {
  int axis = 0;
  std::int64_t start = 0;
  std::int64_t stop = 0;
  std::int64_t step = 1;
};

}  // namespace graph

namespace detail::builder {

Edge concat(const Edge& a, const Edge& b, int axis);
Edge slice(const Edge& x, const graph::Range& range);
Edge reshape(const Edge& x, Ints dims);
Edge permute(const Edge& x, Ints axes);

}  // namespace detail::builder

namespace graph {

/// x and then y along `axis`, in the format of x. Throws `InvalidArgument` if they differ in another dimension.
template <class T, class F, class U, class G>
[[nodiscard]] Value<T, F> concat(const Value<T, F>& x, const Value<U, G>& y, int axis,
                                 Location where = Location::current()) {
  namespace b = detail::builder;
  static_assert(std::same_as<T, U>, "cudnnxx: concat takes two values of one element type; cast one of them");
  b::require_same_format<F, G>();
  return Value<T, F>{detail::at(where, [&] { return b::concat(b::edge_of(x), b::edge_of(y), axis); })};
}

/// A part of x. Throws `InvalidArgument` if the range is empty or passes an end, or its step is below 1.
template <class T, class F>
[[nodiscard]] Value<T, F> slice(const Value<T, F>& x, const Range& range, Location where = Location::current()) {
  namespace b = detail::builder;
  return Value<T, F>{detail::at(where, [&] { return b::slice(b::edge_of(x), range); })};
}

/// The elements of x in another shape, packed by rows: `reshape<2>(x, {6, 10})`. Throws `InvalidArgument` unless it has
/// as many.
template <int Rank, class T, class F>
[[nodiscard]] Value<T, Strided<Rank>> reshape(const Value<T, F>& x, const Dims<Rank>& dims,
                                              Location where = Location::current()) {
  namespace b = detail::builder;
  return Value<T, Strided<Rank>>{detail::at(where, [&] { return b::reshape(b::edge_of(x), dims); })};
}

/// x with its axis `axes[i]` as axis i, packed by rows. Throws `InvalidArgument` if one is repeated.
template <class T, class F>
[[nodiscard]] Value<T, Strided<F::rank>> permute(const Value<T, F>& x, const Dims<F::rank>& axes,
                                                 Location where = Location::current()) {
  namespace b = detail::builder;
  return Value<T, Strided<F::rank>>{detail::at(where, [&] { return b::permute(b::edge_of(x), axes); })};
}

}  // namespace graph

}  // namespace cudnnxx
