#pragma once

/// \file
/// Convolutions that take over the work of the batch norm and ReLU between them, so that the normalised tensor is
/// never in memory. Each function gives a graph for `plan_graph`, takes the descriptors of the forward convolution,
/// and throws InvalidArgument if their shapes disagree. Every parameter and statistic has one value for each channel.

#include <cudnnxx/fused/convolution.hpp>
#include <cudnnxx/graph/batch_norm.hpp>

namespace cudnnxx {

namespace detail::builder {

template <class T>
constexpr void require_half_precision() {
  static_assert(HalfPrecision<T>, "cudnnxx: convolution fuses with batch norm only in half or bfloat16");
}

/// relu(x * scale + bias), from the fields of those names.
template <class O, class T, class F>
graph::Value<T, F> normalized_input(graph::Graph<O>& g, const TensorDescriptor<T, F>& input, Location where) {
  const auto channels = channels_of<T, F>(input, where);
  const auto x = g.template input<&O::x>(input, where);
  const auto scaled = x * g.template input<&O::scale>(channels, where);
  return graph::cast<T>(relu(scaled + g.template input<&O::bias>(channels, where)));
}

template <class O, class F>
void output_with_statistics(graph::Graph<O>& g, const graph::Value<float, F>& y, Location where) {
  const auto sums = graph::statistics(g.template output<&O::y>(y, where), where);
  g.template output<&O::sum>(sums.sum, where);
  g.template output<&O::square_sum>(sums.square_sum, where);
}

}  // namespace detail::builder

namespace fused {

/// What `forward_statistics` runs on.
template <class T>
struct ForwardStatisticsOperands {
  In<T> x;
  In<T> w;
  Out<T> y;
  Out<float> sum;
  Out<float> square_sum;
};

/// y = x * w, with the sums of y and of its squares.
template <class Compute, int N, class T, class XF, class W, class F>
[[nodiscard]] graph::Graph<ForwardStatisticsOperands<T>> forward_statistics(
    const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<T, XF>& input,
    const FilterDescriptor<W, F>& filter, Location where = Location::current()) {
  detail::builder::require_half_precision<T>();
  using O = ForwardStatisticsOperands<T>;
  graph::Graph<O> g;
  const auto x = g.template input<&O::x>(input, where);
  const auto w = g.template input<&O::w>(filter, where);
  detail::builder::output_with_statistics(g, convolve(convolution, x, w, where), where);
  return g;
}

/// What `normalized_forward_statistics` runs on. `scale` and `bias` are the folded ones.
template <class T>
struct NormalizedForwardStatisticsOperands {
  In<T> x;
  In<T> scale;
  In<T> bias;
  In<T> w;
  Out<T> y;
  Out<float> sum;
  Out<float> square_sum;
};

/// y = relu(x * scale + bias) * w, with the sums of y and of its squares. `finalize` gives the scale and the bias.
template <class Compute, int N, class T, class XF, class W, class F>
[[nodiscard]] graph::Graph<NormalizedForwardStatisticsOperands<T>> normalized_forward_statistics(
    const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<T, XF>& input,
    const FilterDescriptor<W, F>& filter, Location where = Location::current()) {
  detail::builder::require_half_precision<T>();
  static_assert(PackedFormat<XF>, "cudnnxx: an input that is normalised must have a packed format");
  using O = NormalizedForwardStatisticsOperands<T>;
  graph::Graph<O> g;
  const auto x = detail::builder::normalized_input(g, input, where);
  const auto w = g.template input<&O::w>(filter, where);
  detail::builder::output_with_statistics(g, convolve(convolution, x, w, where), where);
  return g;
}

/// What `normalized_backward_filter` runs on. `scale` and `bias` are the folded ones.
template <class T>
struct NormalizedBackwardFilterOperands {
  In<T> x;
  In<T> scale;
  In<T> bias;
  In<T> dy;
  Out<T> dw;
};

/// The filter's gradient in y = relu(x * scale + bias) * w.
template <class Compute, int N, class T, class XF, class W, class F>
[[nodiscard]] graph::Graph<NormalizedBackwardFilterOperands<T>> normalized_backward_filter(
    const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<T, XF>& input,
    const FilterDescriptor<W, F>& filter, Location where = Location::current()) {
  detail::builder::require_half_precision<T>();
  static_assert(PackedFormat<XF>, "cudnnxx: an input that is normalised must have a packed format");
  using O = NormalizedBackwardFilterOperands<T>;
  graph::Graph<O> g;
  const auto x = detail::builder::normalized_input(g, input, where);
  const auto dy = g.template input<&O::dy>(convolution.output(input, filter, where), where);
  g.template output<&O::dw>(convolve_backward_filter(convolution, x, dy, filter, where), where);
  return g;
}

/// `scale` and `bias` are the batch norm's own here, not the folded ones.
template <class T>
struct NormalizedBackwardDataOperands {
  In<T> dy;
  In<T> w;
  In<T> x;
  In<float> scale;
  In<float> bias;
  In<float> mean;
  In<float> inv_std;
  Out<T> dnorm;  ///< the gradient at the batch norm's output, laid out as x
  Out<float> dscale;
  Out<float> dbias;
  Out<float> dnorm_factor;
  Out<float> x_factor;
  Out<float> offset;
};

/// The other gradients in y = relu(batch_norm(x)) * w. That of x is `dnorm * dnorm_factor + x * x_factor + offset`.
template <class Compute, int N, class T, class XF, class W, class F>
[[nodiscard]] graph::Graph<NormalizedBackwardDataOperands<T>> normalized_backward_data(
    const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<T, XF>& input,
    const FilterDescriptor<W, F>& filter, Location where = Location::current()) {
  detail::builder::require_half_precision<T>();
  static_assert(PackedFormat<XF>, "cudnnxx: an input that is normalised must have a packed format");
  using O = NormalizedBackwardDataOperands<T>;
  graph::Graph<O> g;
  const auto channels = detail::builder::channels_of<float, F>(input, where);
  const auto dy = g.template input<&O::dy>(convolution.output(input, filter, where), where);
  const auto w = g.template input<&O::w>(filter, where);
  const auto x = g.template input<&O::x>(input, where);
  const auto scale = g.template input<&O::scale>(channels, where);
  const auto bias = g.template input<&O::bias>(channels, where);
  const auto mean = g.template input<&O::mean>(channels, where);
  const auto inv_std = g.template input<&O::inv_std>(channels, where);

  const auto drelu = convolve_backward_data(convolution, dy, w, input, where);
  const auto norm = batch_norm_inference(x, {.scale = scale, .bias = bias, .mean = mean, .inv_std = inv_std}, where);
  const auto dnorm =
      g.template output<&O::dnorm>(activate_backward(graph::Activation::relu(), norm, {.dy = drelu}, where), where);
  const auto gradients =
      batch_norm_weight_gradients(x, {.dy = dnorm, .scale = scale, .mean = mean, .inv_std = inv_std}, where);
  g.template output<&O::dscale>(gradients.dscale, where);
  g.template output<&O::dbias>(gradients.dbias, where);
  g.template output<&O::dnorm_factor>(gradients.dy_factor, where);
  g.template output<&O::x_factor>(gradients.x_factor, where);
  g.template output<&O::offset>(gradients.offset, where);
  return g;
}

/// What `finalize` runs on.
template <class T>
struct FinalizeOperands {
  In<float> sum;
  In<float> square_sum;
  In<float> scale;
  In<float> bias;
  Out<T> folded_scale;
  Out<T> folded_bias;
  Out<float> mean;
  Out<float> inv_std;
  /// Updated as `running = (1 - averaging_factor) * running + averaging_factor * batch`.
  Out<float> running_mean;
  Out<float> running_variance;
  InNumber averaging_factor = 0.1F;
};

/// The step between two fused convolutions: from the sums over `data` to the scale and bias that normalise it.
template <class T, class F>
[[nodiscard]] graph::Graph<FinalizeOperands<T>> finalize(const TensorDescriptor<T, F>& data, double epsilon = 1e-5,
                                                         Location where = Location::current()) {
  detail::builder::require_half_precision<T>();
  using O = FinalizeOperands<T>;
  graph::Graph<O> g;
  const auto channels = detail::builder::channels_of<float, Packed<F>>(data, where);
  const graph::Statistics<Packed<F>> sums{g.template input<&O::sum>(channels, where),
                                          g.template input<&O::square_sum>(channels, where)};
  const auto folded =
      batch_norm_finalize(sums, static_cast<std::int64_t>(detail::layout_of(data).count() / channels.size()),
                          {.scale = g.template input<&O::scale>(channels, where),
                           .bias = g.template input<&O::bias>(channels, where),
                           .epsilon = epsilon,
                           .running = g.template running<&O::running_mean, &O::running_variance>(
                               channels, g.template number<&O::averaging_factor>(where), where)},
                          where);
  g.template output<&O::folded_scale>(folded.scale, where);
  g.template output<&O::folded_bias>(folded.bias, where);
  g.template output<&O::mean>(folded.mean, where);
  g.template output<&O::inv_std>(folded.inv_std, where);
  return g;
}

}  // namespace fused

}  // namespace cudnnxx
