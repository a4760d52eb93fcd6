#pragma once

/// \file
/// Normalisations: y = (x - mean) * inv_std * scale + bias, where inv_std is 1 / sqrt(variance + epsilon). Parameters
/// and statistics have the rank of x, with 1 in the dimensions along which they are the same. An epsilon that is
/// negative or not finite throws InvalidArgument.

#include <optional>

#include <cudnnxx/graph/builder.hpp>
#include <cudnnxx/graph/reduction.hpp>

namespace cudnnxx {

namespace detail::builder {

enum class Norm { batch, instance, layer, rms };

struct NormInputs {
  const Edge& x;
  const Edge& scale;
  const Edge* bias = nullptr;
  const Edge* dy = nullptr;
  const Edge* mean = nullptr;
  const Edge* inv_std = nullptr;
  const Running* running = nullptr;
  double epsilon = 0;
};

/// y, mean, inv_std.
std::array<Edge, 3> normalize(Norm norm, const NormInputs& inputs);
/// dx, dscale, dbias.
std::array<Edge, 3> normalize_backward(Norm norm, const NormInputs& inputs);
Edge batch_norm_inference(const NormInputs& inputs);
/// `inputs.x` is the sum.
std::array<Edge, 4> batch_norm_finalize(const NormInputs& inputs, const Edge& square_sum, std::int64_t count);
std::array<Edge, 5> batch_norm_weight_gradients(const NormInputs& inputs);

template <class T, class F>
constexpr void require_rows() {
  static_assert(Floating<T>, "cudnnxx: this operation takes half, bfloat16 or float data");
  static_assert(F::rank >= 2, "cudnnxx: layer norm and RMS norm take a value of rank 2 or more");
}

inline const Running* running_of(const std::optional<graph::Running>& running) noexcept {
  return running ? &Access::erased(*running) : nullptr;
}

}  // namespace detail::builder

namespace graph {

/// What a norm gives. The statistics are those that the backward pass takes. They need not be used.
template <class F>
struct Normalized {
  Value<float, F> y;
  Value<float, F> mean;
  Value<float, F> inv_std;
};

/// What `rms_norm` gives.
template <class F>
struct RmsNormalized {
  Value<float, F> y;
  Value<float, F> inv_std;
};

/// What a norm's backward pass gives. `dscale` and `dbias` need not be used.
template <class F>
struct NormGradients {
  Value<float, F> dx;
  Value<float, F> dscale;
  Value<float, F> dbias;
};

/// A norm's parameters. P is their element type: float, or void where any floating type will do.
template <class F, class P = void>
struct NormArguments {
  Argument<F, P> scale;
  Argument<F, P> bias;
  double epsilon = 1e-5;
};

/// The parameters of `rms_norm`.
template <class F>
struct RmsNormArguments {
  Argument<F> scale;
  std::optional<Argument<F>> bias;
  double epsilon = 1e-5;
};

/// The output's gradient, with the forward pass's scale and statistics. P is as in `NormArguments`.
template <class F, class P = void>
struct NormBackwardArguments {
  Argument<F> dy;
  Argument<F, P> scale;
  Argument<F, float> mean;
  Argument<F, float> inv_std;
};

/// The same for `rms_norm_backward`, which has no mean.
template <class F>
struct RmsNormBackwardArguments {
  Argument<F> dy;
  Argument<F> scale;
  Argument<F, float> inv_std;
};

}  // namespace graph

namespace detail::builder {

template <class F, class Arguments>
graph::Normalized<F> normalized(Norm norm, const Edge& x, const Arguments& given, const Running* running,
                                Location where) {
  using Result = graph::Value<float, F>;
  const auto results = detail::at(where, [&] {
    return normalize(norm, {.x = x,
                            .scale = edge_of(given.scale),
                            .bias = &edge_of(given.bias),
                            .running = running,
                            .epsilon = given.epsilon});
  });
  return {Result{results[0]}, Result{results[1]}, Result{results[2]}};
}

template <class Arguments>
NormInputs backward_inputs(const Edge& x, const Arguments& given) {
  NormInputs inputs{
      .x = x, .scale = edge_of(given.scale), .dy = &edge_of(given.dy), .inv_std = &edge_of(given.inv_std)};
  if constexpr (requires { given.mean; }) inputs.mean = &edge_of(given.mean);
  return inputs;
}

template <class F, class Arguments>
graph::NormGradients<F> gradients(Norm norm, const Edge& x, const Arguments& given, Location where) {
  using Result = graph::Value<float, F>;
  const auto results = detail::at(where, [&] { return normalize_backward(norm, backward_inputs(x, given)); });
  return {Result{results[0]}, Result{results[1]}, Result{results[2]}};
}

}  // namespace detail::builder

namespace graph {

/// Normalises over the dimensions in which the scale is not 1. They must be the innermost in memory.
template <class T, class F>
[[nodiscard]] Normalized<F> layer_norm(const Value<T, F>& x, const std::type_identity_t<NormArguments<F>>& given,
                                       Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_rows<T, F>();
  return b::normalized<F>(b::Norm::layer, b::edge_of(x), given, nullptr, where);
}

/// The gradients of `layer_norm`.
template <class T, class F>
[[nodiscard]] NormGradients<F> layer_norm_backward(const Value<T, F>& x,
                                                   const std::type_identity_t<NormBackwardArguments<F>>& given,
                                                   Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_rows<T, F>();
  return b::gradients<F>(b::Norm::layer, b::edge_of(x), given, where);
}

/// Layer norm with the mean taken to be 0.
template <class T, class F>
[[nodiscard]] RmsNormalized<F> rms_norm(const Value<T, F>& x, const std::type_identity_t<RmsNormArguments<F>>& given,
                                        Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_rows<T, F>();
  const auto results = detail::at(where, [&] {
    return b::normalize(b::Norm::rms, {.x = b::edge_of(x),
                                       .scale = b::edge_of(given.scale),
                                       .bias = given.bias ? &b::edge_of(*given.bias) : nullptr,
                                       .epsilon = given.epsilon});
  });
  return {Value<float, F>{results[0]}, Value<float, F>{results[2]}};
}

/// The gradients of `rms_norm`.
template <class T, class F>
[[nodiscard]] NormGradients<F> rms_norm_backward(const Value<T, F>& x,
                                                 const std::type_identity_t<RmsNormBackwardArguments<F>>& given,
                                                 Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_rows<T, F>();
  return b::gradients<F>(b::Norm::rms, b::edge_of(x), given, where);
}

/// Normalises each channel of each sample over space. The parameters have one value for each channel.
template <class T, class F>
[[nodiscard]] Normalized<F> instance_norm(const Value<T, F>& x,
                                          const std::type_identity_t<NormArguments<F, float>>& given,
                                          Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  return b::normalized<F>(b::Norm::instance, b::edge_of(x), given, nullptr, where);
}

/// The gradients of `instance_norm`.
template <class T, class F>
[[nodiscard]] NormGradients<F> instance_norm_backward(
    const Value<T, F>& x, const std::type_identity_t<NormBackwardArguments<F, float>>& given,
    Location where = Location::current()) {
  namespace b = detail::builder;
  b::require_images<T, F>();
  return b::gradients<F>(b::Norm::instance, b::edge_of(x), given, where);
}

}  // namespace graph

}  // namespace cudnnxx
