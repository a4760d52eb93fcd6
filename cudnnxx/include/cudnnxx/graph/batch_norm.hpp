#pragma once

/// \file
/// Batch norm, whole and in the parts that fuse with convolutions. Every parameter and statistic has one value for
/// each channel. norm.hpp gives the formula.

#include <cudnnxx/graph/norm.hpp>

namespace cudnnxx::graph {

/// A batch norm's parameters and, if they are to be updated, its running statistics.
template <class F>
struct BatchNormArguments {
  Argument<F, float> scale;
  Argument<F, float> bias;
  double epsilon = 1e-5;
  std::optional<Running> running;
};

/// Normalises by the batch's own statistics. Throws `InvalidArgument` if a channel has only one value.
template <class T, class F>
[[nodiscard]] Normalized<F> batch_norm(const Value<T, F>& x, const std::type_identity_t<BatchNormArguments<F>>& given,
                                       Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  return b::normalized<F>(b::Norm::batch, b::edge_of(x), given, b::running_of(given.running), where);
}

/// The gradients of `batch_norm`.
template <class T, class F>
[[nodiscard]] NormGradients<F> batch_norm_backward(const Value<T, F>& x,
                                                   const std::type_identity_t<NormBackwardArguments<F, float>>& given,
                                                   Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  return b::gradients<F>(b::Norm::batch, b::edge_of(x), given, where);
}

/// A batch norm's parameters, and the statistics to normalise by.
template <class F>
struct BatchNormInferenceArguments {
  Argument<F, float> scale;
  Argument<F, float> bias;
  Argument<F, float> mean;
  Argument<F, float> inv_std;
};

/// Normalises by the statistics that are given.
template <class T, class F>
[[nodiscard]] Value<float, F> batch_norm_inference(const Value<T, F>& x,
                                                   const std::type_identity_t<BatchNormInferenceArguments<F>>& given,
                                                   Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  return Value<float, F>{detail::at(where, [&] {
    return b::batch_norm_inference({.x = b::edge_of(x),
                                    .scale = b::edge_of(given.scale),
                                    .bias = &b::edge_of(given.bias),
                                    .mean = &b::edge_of(given.mean),
                                    .inv_std = &b::edge_of(given.inv_std)});
  })};
}

/// A batch norm folded into `y = x * scale + bias`, and the statistics that it came from.
template <class F>
struct FoldedBatchNorm {
  Value<float, F> scale;
  Value<float, F> bias;
  Value<float, F> mean;
  Value<float, F> inv_std;
};

/// Turns sums over `count` values a channel into a batch norm. Throws `InvalidArgument` for a count below 2.
template <class F>
[[nodiscard]] FoldedBatchNorm<F> batch_norm_finalize(const Statistics<F>& sums, std::int64_t count,
                                                     const std::type_identity_t<BatchNormArguments<F>>& given,
                                                     Location where = Location::current()) {
  namespace b = detail::builder;
  using Result = Value<float, F>;
  b::require_images<float, F>();
  const auto results = detail::at(where, [&] {
    return b::batch_norm_finalize({.x = b::edge_of(sums.sum),
                                   .scale = b::edge_of(given.scale),
                                   .bias = &b::edge_of(given.bias),
                                   .running = b::running_of(given.running),
                                   .epsilon = given.epsilon},
                                  b::edge_of(sums.square_sum), count);
  });
  return {Result{results[0]}, Result{results[1]}, Result{results[2]}, Result{results[3]}};
}

/// The parameters' gradients, and the input's in folded form: `dx = dy * dy_factor + x * x_factor + offset`.
template <class F>
struct BatchNormWeightGradients {
  Value<float, F> dscale;
  Value<float, F> dbias;
  Value<float, F> dy_factor;
  Value<float, F> x_factor;
  Value<float, F> offset;
};

/// The half of `batch_norm_backward` that sums over the batch.
template <class T, class F>
[[nodiscard]] BatchNormWeightGradients<F> batch_norm_weight_gradients(
    const Value<T, F>& x, const std::type_identity_t<NormBackwardArguments<F, float>>& given,
    Location where = Location::current()) {
  namespace b = detail::builder;
  using Result = Value<float, F>;
  b::require_images<T, F>();
  const auto results =
      detail::at(where, [&] { return b::batch_norm_weight_gradients(b::backward_inputs(b::edge_of(x), given)); });
  return {Result{results[0]}, Result{results[1]}, Result{results[2]}, Result{results[3]}, Result{results[4]}};
}

}  // namespace cudnnxx::graph
