#pragma once

/// \file
/// Pooling and upsampling.

#include <optional>

#include <cudnnxx/graph/reduction.hpp>
#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

namespace graph {

/// How a pooling window moves. Each list has one value for each spatial dimension, outermost first.
template <int SpatialRank>
struct Window {
  Dims<SpatialRank> size;
  Dims<SpatialRank> stride = size;
  /// Before each dimension, and after it too unless `padding_end` is given. Less than the size.
  Dims<SpatialRank> padding = Dims<SpatialRank>::filled(0);
  std::optional<Dims<SpatialRank>> padding_end;
  /// Rounds the output's size up, as PyTorch does: the last window may pass the padding, if it starts before it.
  bool ceil_mode = false;
};

/// Whether padding counts, as zeros, towards an average.
enum class Average { include_padding, exclude_padding };

/// What `max_pool` gives.
template <class F>
struct MaxPooled {
  Value<float, F> y;
  /// Where in its window each maximum was, for `max_pool_backward`. Computed only if it is used, which a window of more
  /// than 256 elements does not allow.
  Value<std::int8_t, F> indices;
};

}  // namespace graph

namespace detail::builder {

struct Window {
  Ints size, stride, padding, padding_end;
  bool ceil_mode = false;
};

template <int N>
Window window_of(const graph::Window<N>& window) {
  return {window.size, window.stride, window.padding, window.padding_end ? *window.padding_end : window.padding,
          window.ceil_mode};
}

std::array<Edge, 2> max_pool(const Window& window, const Edge& x);
Edge max_pool_backward(const Window& window, const Edge& dy, const Edge& indices, const Layout& input);
Edge average_pool(graph::Average average, const Window& window, const Edge& x);
Edge average_pool_backward(graph::Average average, const Window& window, const Edge& dy, const Layout& input);
Edge upsample_bilinear(const Edge& x);

}  // namespace detail::builder

namespace graph {

/// The largest value in each window.
template <class T, class F>
[[nodiscard]] MaxPooled<F> max_pool(const Window<F::rank - 2>& window, const Value<T, F>& x,
                                    Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  const auto results = detail::at(where, [&] { return b::max_pool(b::window_of(window), b::edge_of(x)); });
  return {Value<float, F>{results[0]}, Value<std::int8_t, F>{results[1]}};
}

/// dx, in the shape of `input`.
template <class T, class F, class X, class XF>
[[nodiscard]] Value<float, F> max_pool_backward(const Window<F::rank - 2>& window, const Value<T, F>& dy,
                                                const std::type_identity_t<Argument<F, std::int8_t>>& indices,
                                                const TensorDescriptor<X, XF>& input,
                                                Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  b::require_same_format<F, XF>();
  return Value<float, F>{detail::at(where, [&] {
    return b::max_pool_backward(b::window_of(window), b::edge_of(dy), b::edge_of(indices), detail::layout_of(input));
  })};
}

/// The mean of each window.
template <class T, class F>
[[nodiscard]] Value<float, F> average_pool(Average average, const Window<F::rank - 2>& window, const Value<T, F>& x,
                                           Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  return Value<float, F>{
      detail::at(where, [&] { return b::average_pool(average, b::window_of(window), b::edge_of(x)); })};
}

/// dx, in the shape of `input`.
template <class T, class F, class X, class XF>
[[nodiscard]] Value<float, F> average_pool_backward(Average average, const Window<F::rank - 2>& window,
                                                    const Value<T, F>& dy, const TensorDescriptor<X, XF>& input,
                                                    Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  b::require_same_format<F, XF>();
  return Value<float, F>{detail::at(where, [&] {
    return b::average_pool_backward(average, b::window_of(window), b::edge_of(dy), detail::layout_of(input));
  })};
}

/// Doubles the height and the width. Output i is the input at i / 2, with the last row and column repeated: half an
/// output pixel from where PyTorch's `interpolate` puts it.
template <class T, class F>
[[nodiscard]] Value<float, F> upsample_bilinear(const Value<T, F>& x, Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  static_assert(F::rank == 4, "cudnnxx: upsampling takes 2-D images");
  return Value<float, F>{detail::at(where, [&] { return b::upsample_bilinear(b::edge_of(x)); })};
}

}  // namespace graph

}  // namespace cudnnxx
