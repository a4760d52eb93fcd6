#pragma once

/// \file
/// Which element types and formats each operation takes. Each operation checks these with a static_assert, so the
/// first line of the compiler's error names the rule.

#include <cudnnxx/element.hpp>
#include <cudnnxx/format.hpp>

namespace cudnnxx::rules {

/// A batch of 1-D, 2-D or 3-D images.
template <class F>
concept Images = Format<F> && F::rank >= 3 && F::rank <= 5;

/// What a convolution computes in: double for double data, else float. half data may also compute in half.
template <class Data, class Compute>
concept ConvolutionTypes = (Floating<Data> && std::same_as<Compute, Scalar<Data>>) ||
                           (std::same_as<Data, half> && std::same_as<Compute, half>);

/// A tensor goes with a filter in the same format. A strided tensor goes with any filter of its rank.
template <class TensorFormat, class FilterFormat>
concept ConvolutionFormats =
    std::same_as<TensorFormat, FilterFormat> || std::same_as<TensorFormat, Strided<FilterFormat::rank>>;

/// Attention: a half type or, for inference, FP8. It is computed in float, with any strides over batch, heads, length
/// and head size.
template <class Data>
concept AttentionType = HalfPrecision<Data> || Float8<Data>;
/// The format of each of an attention's tensors.
template <class F>
concept AttentionFormat = std::same_as<F, Strided<4>>;

/// Batch norm: any floating type, with parameters and statistics in `Scalar<Data>`.
template <class Data>
concept BatchNormType = Floating<Data>;

/// What the forward passes of some families take.
template <class T>
concept FloatingOrInt8 = Floating<T> || std::same_as<T, std::int8_t>;

/// \name The other families
/// They compute in `Scalar<Data>`. Their gradients take floating types only.
/// \{
// clang-format off
template <class Data, class F> concept Activation   = Floating<Data> && Format<F>;
template <class Data, class F> concept Softmax      = Floating<Data> && Format<F>;
template <class Data, class F> concept Dropout      = Floating<Data> && Format<F>;
template <class Data, class F> concept Reduction    = Floating<Data> && Format<F>;
template <class Data, class F> concept Scale        = Floating<Data> && Format<F>;
template <class Data, class F> concept Lrn          = Floating<Data> && Images<F>;
template <class Data, class F> concept BiasGradient = Floating<Data> && Images<F>;
template <class Data, class F> concept GridSampler  = Floating<Data> && F::rank == 4;
template <class Data, class F> concept Pooling      = FloatingOrInt8<Data> && Images<F>;
template <class Data, class F> concept Elementwise  = FloatingOrInt8<Data> && F::rank <= 5;
template <class Data, class F> concept Set          = FloatingOrInt8<Data> && Format<F>;
template <class Data>          concept Transform    = FloatingOrInt8<Data>;
template <class Data>          concept AffineGrid   = Floating<Data>;
template <class Data>          concept Rnn          = Floating<Data>;
template <class Data>          concept CtcLoss      = std::same_as<Data, float> || std::same_as<Data, double>;
// clang-format on
/// \}

}  // namespace cudnnxx::rules
