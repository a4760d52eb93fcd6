#pragma once

#include <optional>

#include <cudnnxx/filter.hpp>
#include <cudnnxx/rules.hpp>
#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

/// Whether the filter is flipped.
enum class ConvolutionMode {
  cross_correlation,  ///< what deep learning calls convolution
  convolution,        ///< with the filter flipped
};

/// Each list has one value for each spatial dimension, outermost first.
template <int SpatialRank>
struct ConvolutionOptions {
  /// Zeros before each dimension, and after it too unless `padding_end` is given.
  Dims<SpatialRank> padding = Dims<SpatialRank>::filled(0);
  /// Being optional, it takes two pairs of braces: `.padding_end = {{0, 1}}`.
  std::optional<Dims<SpatialRank>> padding_end;
  Dims<SpatialRank> stride = Dims<SpatialRank>::filled(1);
  Dims<SpatialRank> dilation = Dims<SpatialRank>::filled(1);
  /// The channels are divided into this many groups, and a filter's `c` counts those of one.
  std::int64_t groups = 1;
  ConvolutionMode mode = ConvolutionMode::cross_correlation;
};

namespace detail {

/// A convolution's parameters as run-time values.
struct Convolution {
  cudnnDataType_t compute;
  int rank;
  std::array<std::int64_t, 3> padding{}, padding_end{}, stride{}, dilation{};
  std::int64_t groups;
  ConvolutionMode mode;

  void validate() const;
  /// Packed as the input is, or as the filter is if the input is strided. Throws if the two do not agree.
  [[nodiscard]] Layout output(const Layout& input, const Layout& filter) const;
  [[nodiscard]] std::string to_string() const;
};

template <int SpatialRank>
Convolution erase(cudnnDataType_t compute, const ConvolutionOptions<SpatialRank>& options) {
  Convolution result{.compute = compute, .rank = SpatialRank, .groups = options.groups, .mode = options.mode};
  for (int axis = 0; axis < SpatialRank; ++axis) {
    result.padding[axis] = options.padding[axis];
    result.padding_end[axis] = options.padding_end.value_or(options.padding)[axis];
    result.stride[axis] = options.stride[axis];
    result.dilation[axis] = options.dilation[axis];
  }
  result.validate();
  return result;
}

template <class Compute, int SpatialRank, class X, class XFormat, class W, class WFormat>
constexpr void require_convolution() {
  if constexpr (XFormat::rank != SpatialRank + 2 || WFormat::rank != SpatialRank + 2) {
    static_assert(never_for<X>, "cudnnxx: the input, the filter and the convolution must have the same spatial rank");
  } else {
    static_assert(std::same_as<X, W>, "cudnnxx: the input and the filter must have the same element type");
    static_assert(rules::ConvolutionFormats<XFormat, WFormat>,
                  "cudnnxx: the input and the filter must have the same format");
    static_assert(Floating<X>, "cudnnxx: convolution takes half, bfloat16, float or double data");
    static_assert(!Floating<X> || rules::ConvolutionTypes<X, Compute>,
                  "cudnnxx: double data computes in double, other data in float, and only half data also in half");
  }
}

}  // namespace detail

/// How a filter moves over 1-D, 2-D or 3-D images, and the type that the sums are kept in. Needs no GPU.
template <class Compute, int SpatialRank = 2>
class ConvolutionDescriptor {
  static_assert(Element<Compute>, "cudnnxx: cuDNN has no such element type");
  static_assert(SpatialRank >= 1 && SpatialRank <= 3, "cudnnxx: a convolution has 1, 2 or 3 spatial dimensions");

 public:
  using Options = ConvolutionOptions<SpatialRank>;

  /// No padding, stride 1.
  ConvolutionDescriptor() : ConvolutionDescriptor(Options{}) {}

  /// Throws `InvalidArgument` for negative padding, and for a stride, dilation or group count below 1.
  explicit ConvolutionDescriptor(const Options& options, Location where = Location::current())
      : options_{options},
        erased_{detail::at(where, [&] { return detail::erase(detail::DataTypeOf<Compute>::value, options); })},
        native_{detail::at(where, [&] { return detail::make_native_convolution(erased_, CUDNN_FMA_MATH); })} {}

  /// The output for this input and filter, packed in the filter's format. Throws `InvalidArgument` if their
  /// channels disagree or the filter is larger than the padded input.
  template <class X, class XFormat, class W, class WFormat>
  [[nodiscard]] TensorDescriptor<X, WFormat> output(const TensorDescriptor<X, XFormat>& input,
                                                    const FilterDescriptor<W, WFormat>& filter,
                                                    Location where = Location::current()) const {
    detail::require_convolution<Compute, SpatialRank, X, XFormat, W, WFormat>();
    return detail::at(where, [&] {
      return detail::Access::make<TensorDescriptor<X, WFormat>>(
          erased_.output(detail::layout_of(input), detail::layout_of(filter)));
    });
  }

  [[nodiscard]] const Options& options() const noexcept { return options_; }

  /// For cuDNN's classic calls, with `CUDNN_FMA_MATH`, so no TF32. Throws `NotSupported` for asymmetric padding.
  [[nodiscard]] cudnnConvolutionDescriptor_t native(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::native_of(native_, erased_); });
  }

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 private:
  friend struct detail::Access;

  Options options_;
  detail::Convolution erased_;
  detail::NativeConvolution native_;
};

}  // namespace cudnnxx
