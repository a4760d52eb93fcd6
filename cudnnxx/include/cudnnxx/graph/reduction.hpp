#pragma once

#include <vector>

#include <cudnnxx/graph/value.hpp>
#include <cudnnxx/rules.hpp>

namespace cudnnxx {

namespace graph {

/// What `reduce` keeps. `abs_max` is the largest magnitude.
enum class Reduction { sum, min, max, abs_max };

/// One value for each channel, over the batch and all of space.
template <class F>
struct Statistics {
  Value<float, F> sum;
  Value<float, F> square_sum;
};

}  // namespace graph

namespace detail::builder {

Edge reduce(graph::Reduction reduction, const Edge& x, std::span<const int> axes);
std::array<Edge, 2> statistics(const Edge& x);

template <class T, class F>
constexpr void require_images() {
  static_assert(Floating<T>, "cudnnxx: this operation takes half, bfloat16 or float data");
  static_assert(rules::Images<F>, "cudnnxx: this operation takes a value of rank 3, 4 or 5");
}

}  // namespace detail::builder

namespace graph {

/// Reduces over `axes`, which stay as dimensions of 1. Throws `InvalidArgument` for no axis, one that is repeated,
/// and one out of range.
template <class T, class F>
[[nodiscard]] Value<float, F> reduce(Reduction reduction, const Value<T, F>& x, const std::vector<int>& axes,
                                     Location where = Location::current()) {
  static_assert(!std::same_as<T, bool>, "cudnnxx: arithmetic takes no bool value; use select or cast");
  return Value<float, F>{
      detail::at(where, [&] { return detail::builder::reduce(reduction, detail::builder::edge_of(x), axes); })};
}

/// What `batch_norm_finalize` needs to know of x. A convolution can give it almost for free.
template <class T, class F>
[[nodiscard]] Statistics<F> statistics(const Value<T, F>& x, Location where = Location::current()) {
  detail::builder::require_images<T, F>();
  const auto results = detail::at(where, [&] { return detail::builder::statistics(detail::builder::edge_of(x)); });
  return {Value<float, F>{results[0]}, Value<float, F>{results[1]}};
}

}  // namespace graph

}  // namespace cudnnxx
