#pragma once

/// \file
/// A convolution with its bias, residual and activation. Each function gives a graph for `plan_graph`, and throws
/// InvalidArgument if the shapes disagree.

#include <cudnnxx/graph/builder.hpp>
#include <cudnnxx/graph/pointwise.hpp>
#include <cudnnxx/graph/products.hpp>

namespace cudnnxx {

namespace detail::builder {

/// One T for each channel of a value or a descriptor.
template <class T, class F, class Images>
TensorDescriptor<T, F> channels_of(const Images& images, Location where) {
  Dims<F::rank> dims = Dims<F::rank>::filled(1);
  dims[1] = images.dims()[1];
  return TensorDescriptor<T, F>{shape_from<TensorShape>(dims), Alignment{}, where};
}

template <class T, class U, class F>
TensorDescriptor<T, F> descriptor_of(const graph::Value<U, F>& value, Location where) {
  return TensorDescriptor<T, F>{shape_from<TensorShape>(value.dims()), Alignment{}, where};
}

}  // namespace detail::builder

namespace fused {

/// Whether a tensor z, laid out as y, is added before the activation. It may be y itself.
enum class Residual { none, add };

/// `bias` has one value for each output channel. y is packed in the filter's format.
template <class T, Residual R = Residual::none>
struct BiasActivationOperands {
  In<T> x;
  In<T> w;
  In<T> bias;
  OperandIf<R == Residual::add, In<T>> z;
  Out<T> y;
};

/// y = activation(x * w + z + bias)
template <Residual R = Residual::none, class Compute, int N, class T, class XF, class W, class F>
[[nodiscard]] graph::Graph<BiasActivationOperands<T, R>> bias_activation(
    const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<T, XF>& input,
    const FilterDescriptor<W, F>& filter, const graph::Activation& activation = graph::Activation::relu(),
    Location where = Location::current()) {
  static_assert(Floating<T>, "cudnnxx: bias_activation takes half, bfloat16 or float data; int8 has quantized");
  using O = BiasActivationOperands<T, R>;
  graph::Graph<O> g;
  const auto x = g.template input<&O::x>(input, where);
  const auto w = g.template input<&O::w>(filter, where);
  auto sum = convolve(convolution, x, w, where);
  // cuDNN's precompiled engines want the residual before the bias.
  if constexpr (R == Residual::add) {
    sum = sum + g.template input<&O::z>(detail::builder::descriptor_of<T>(sum, where), where);
  }
  sum = sum + g.template input<&O::bias>(detail::builder::channels_of<T, F>(sum, where), where);
  g.template output<&O::y>(activate(activation, sum, where), where);
  return g;
}

/// `scale` and `bias` have one value for each output channel. y is packed in the filter's format.
template <class Y = std::int8_t, Residual R = Residual::none>
struct QuantizedOperands {
  In<std::int8_t> x;
  In<std::int8_t> w;
  In<float> scale;
  In<float> bias;
  OperandIf<R == Residual::add, In<Y>> z;
  Out<Y> y;
  std::conditional_t<R == Residual::add, InNumber, NoOperand> z_scale = default_scale();

 private:
  static auto default_scale() {
    if constexpr (R == Residual::add) {
      return 1.0F;
    } else {
      return NoOperand{};
    }
  }
};

/// y = activation((x * w) * scale + bias + z * z_scale), from int8 data with exact int32 sums. An int8 y is rounded
/// to the nearest, ties to even, and saturates.
template <class Y = std::int8_t, Residual R = Residual::none, class Compute, int N, class T, class XF, class W, class F>
[[nodiscard]] graph::Graph<QuantizedOperands<Y, R>> quantized(
    const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<T, XF>& input,
    const FilterDescriptor<W, F>& filter, const graph::Activation& activation = graph::Activation::relu(),
    Location where = Location::current()) {
  static_assert(std::same_as<T, std::int8_t> && std::same_as<W, std::int8_t>,
                "cudnnxx: quantized takes an int8 input and an int8 filter");
  using O = QuantizedOperands<Y, R>;
  graph::Graph<O> g;
  const auto x = g.template input<&O::x>(input, where);
  const auto w = g.template input<&O::w>(filter, where);
  const auto product = convolve(convolution, x, w, where);
  const auto channels = detail::builder::channels_of<float, F>(product, where);
  auto sum = product * g.template input<&O::scale>(channels, where);
  sum = sum + g.template input<&O::bias>(channels, where);
  if constexpr (R == Residual::add) {
    const auto z = g.template input<&O::z>(detail::builder::descriptor_of<Y>(sum, where), where);
    sum = sum + z * g.template number<&O::z_scale>(where);
  }
  g.template output<&O::y>(activate(activation, sum, where), where);
  return g;
}

}  // namespace fused

}  // namespace cudnnxx
