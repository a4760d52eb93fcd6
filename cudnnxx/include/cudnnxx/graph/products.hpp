#pragma once

/// \file
/// Convolutions and matrix products. Their results are in the type that the sums are kept in. With FP8 factors,
/// Hopper's tensor cores keep only about 13 bits of their partial sums.

#include <cudnnxx/convolution/operands.hpp>
#include <cudnnxx/graph/value.hpp>

namespace cudnnxx {

namespace detail::builder {

Edge convolve(const Convolution& convolution, const Edge& x, const Edge& w);
Edge convolve_backward_data(const Convolution& convolution, const Edge& dy, const Edge& w, const Layout& input);
Edge convolve_backward_filter(const Convolution& convolution, const Edge& x, const Edge& dy, const Layout& filter);
Edge matmul(cudnnDataType_t compute, const Edge& a, const Edge& b);
Edge grouped_matmul(const Edge& x, const Edge& weights, const Edge& starts);

/// Products in a graph:   factors                   sums
///                        half, bfloat16, float     float
///                        FP8, of either kind each  float
///                        int8                      int32
template <class T>
using Sum = std::conditional_t<std::same_as<T, std::int8_t>, std::int32_t, float>;

template <class A, class B>
constexpr void require_factors() {
  static_assert(std::same_as<A, B> || (Float8<A> && Float8<B>),
                "cudnnxx: both factors must have the same element type; cast one of them");
  static_assert(Float8<A> || HalfPrecision<A> || std::same_as<A, float> || std::same_as<A, std::int8_t>,
                "cudnnxx: a graph multiplies FP8, half, bfloat16, float or int8 data");
}

template <class F>
struct FilterTraits {
  static_assert(never_for<F>, "cudnnxx: a convolution's filter must come from a FilterDescriptor");
  using Format = F;
};
template <class F>
struct FilterTraits<graph::Filter<F>> {
  using Format = F;
};

template <class Compute, int N, class X, class XF, class W, class WF>
constexpr void require_convolution() {
  if constexpr (XF::rank != N + 2 || WF::rank != N + 2) {
    static_assert(never_for<X>, "cudnnxx: the input, the filter and the convolution must have the same spatial rank");
  } else {
    require_factors<X, W>();
    static_assert(rules::ConvolutionFormats<XF, WF>, "cudnnxx: the input and the filter must have the same format");
    static_assert(std::same_as<Compute, Sum<X>>,
                  "cudnnxx: in a graph, int8 data computes in int32 and the rest in float");
  }
}

}  // namespace detail::builder

namespace graph {

/// y = x * w, in the filter's format.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] auto convolve(const ConvolutionDescriptor<Compute, N>& convolution, const Value<X, XF>& x,
                            const Value<W, WF>& w, Location where = Location::current()) {
  namespace b = detail::builder;
  using F = typename b::FilterTraits<WF>::Format;
  b::require_convolution<Compute, N, X, XF, W, F>();
  return Value<Compute, F>{detail::at(
      where, [&] { return b::convolve(detail::Access::erased(convolution), b::edge_of(x), b::edge_of(w)); })};
}

/// dx from dy and w, in the filter's format. `input` gives its shape, which a stride would leave open.
template <class Compute, int N, class Y, class YF, class W, class WF, class X, class XF>
[[nodiscard]] auto convolve_backward_data(const ConvolutionDescriptor<Compute, N>& convolution, const Value<Y, YF>& dy,
                                          const Value<W, WF>& w, const TensorDescriptor<X, XF>& input,
                                          Location where = Location::current()) {
  namespace b = detail::builder;
  using F = typename b::FilterTraits<WF>::Format;
  b::require_convolution<Compute, N, Y, YF, W, F>();
  b::require_same_format<XF, F>();
  return Value<Compute, F>{detail::at(where, [&] {
    return b::convolve_backward_data(detail::Access::erased(convolution), b::edge_of(dy), b::edge_of(w),
                                     detail::layout_of(input));
  })};
}

/// dw from x and dy, in the shape and format of `filter`.
template <class Compute, int N, class X, class XF, class Y, class YF, class W, class F>
[[nodiscard]] auto convolve_backward_filter(const ConvolutionDescriptor<Compute, N>& convolution, const Value<X, XF>& x,
                                            const Value<Y, YF>& dy, const FilterDescriptor<W, F>& filter,
                                            Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_convolution<Compute, N, X, XF, Y, F>();
  b::require_same_format<YF, F>();
  return Value<Compute, Filter<F>>{detail::at(where, [&] {
    return b::convolve_backward_filter(detail::Access::erased(convolution), b::edge_of(x), b::edge_of(dy),
                                       detail::layout_of(filter));
  })};
}

/// [..., M, K] times [..., K, N] gives [..., M, N], packed by rows. A leading dimension of 1 is repeated. Strides
/// express a transpose.
template <class X, class XF, class Y, class YF>
[[nodiscard]] auto matmul(const Value<X, XF>& x, const Value<Y, YF>& y, Location where = Location::current()) {
  namespace b = detail::builder;
  static_assert(XF::rank == YF::rank && XF::rank >= 2, "cudnnxx: matmul takes two values of one rank, 2 or more");
  b::require_factors<X, Y>();
  return Value<b::Sum<X>, Strided<XF::rank>>{
      detail::at(where, [&] { return b::matmul(b::type_of<b::Sum<X>>, b::edge_of(x), b::edge_of(y)); })};
}

/// A mixture of experts: [1, M, K] times [G, K, N] gives [1, M, N], where the rows from `starts[g]` up to the next
/// start take matrix g. `starts` is an input of [G, 1, 1]. Its values are not checked: the first must be 0, and none
/// below the one before or above M. Keep the weights by columns. Tensor cores need cuDNN 9.18; our own kernel is far
/// slower.
template <class X, class XF, class W, class WF>
[[nodiscard]] Value<float, Strided<3>> grouped_matmul(const Value<X, XF>& x, const Value<W, WF>& weights,
                                                      const Argument<Strided<3>, std::int32_t>& starts,
                                                      Location where = Location::current()) {
  namespace b = detail::builder;
  static_assert(XF::rank == 3 && WF::rank == 3, "cudnnxx: grouped_matmul takes values of rank 3");
  static_assert(HalfPrecision<X> && std::same_as<X, W>,
                "cudnnxx: grouped_matmul takes two half or two bfloat16 values");
  return Value<float, Strided<3>>{
      detail::at(where, [&] { return b::grouped_matmul(b::edge_of(x), b::edge_of(weights), b::edge_of(starts)); })};
}

}  // namespace graph

}  // namespace cudnnxx
