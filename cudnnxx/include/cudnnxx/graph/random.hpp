#pragma once

#include <cudnnxx/graph/value.hpp>
#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

namespace graph {

/// What `random` draws from. Compare a uniform value with a probability for a mask.
enum class Distribution {
  uniform,  ///< from 0 up to, and without, 1
  normal,   ///< with mean 0 and variance 1
};

/// One int64 each. They are on the device, so that a captured run can draw anew: give each run another offset.
template <class F>
struct RandomArguments {
  Argument<F, std::int64_t> seed;
  Argument<F, std::int64_t> offset;
};

}  // namespace graph

namespace detail::builder {
Edge random(graph::Distribution distribution, const Layout& shape, const Edge& seed, const Edge& offset);
}

namespace graph {

/// Random floats in the shape and format of `shape`, by Philox4x32-10. Each depends only on the seed, the offset and
/// its position by rows, so a backward graph can draw the same ones. A graph that has them runs in steps.
template <class T, class F>
[[nodiscard]] Value<float, F> random(Distribution distribution, const TensorDescriptor<T, F>& shape,
                                     const std::type_identity_t<RandomArguments<F>>& given,
                                     Location where = Location::current()) {
  namespace b = detail::builder;
  return Value<float, F>{detail::at(where, [&] {
    return b::random(distribution, detail::layout_of(shape), b::edge_of(given.seed), b::edge_of(given.offset));
  })};
}

}  // namespace graph

}  // namespace cudnnxx
