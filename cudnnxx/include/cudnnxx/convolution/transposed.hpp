#pragma once

#include <cudnnxx/convolution/plan.hpp>

namespace cudnnxx {

/// The options of the convolution that is transposed, which goes from this one's output to its input.
template <int SpatialRank>
struct TransposedConvolutionOptions {
  /// Elements cut from the start of each dimension of the output, and from its end too unless `padding_end` is given.
  Dims<SpatialRank> padding = Dims<SpatialRank>::filled(0);
  std::optional<Dims<SpatialRank>> padding_end;
  /// Elements added to the end of each dimension of the output; fewer than the stride.
  Dims<SpatialRank> output_padding = Dims<SpatialRank>::filled(0);
  Dims<SpatialRank> stride = Dims<SpatialRank>::filled(1);
  Dims<SpatialRank> dilation = Dims<SpatialRank>::filled(1);
  std::int64_t groups = 1;
  ConvolutionMode mode = ConvolutionMode::cross_correlation;
};

namespace detail {

struct TransposedConvolution {
  Convolution convolution;
  std::vector<std::int64_t> output_padding;

  void validate() const;
  [[nodiscard]] Layout output(const Layout& input, const Layout& filter) const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Direction direction, const Layout& input, const Layout& filter,
                                const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// A convolution run from its output to its input, as PyTorch's `conv_transpose` is. So the filter's `k` counts the
/// input's channels, and its `c` the output's in one group. Needs no GPU.
template <class Compute, int SpatialRank = 2>
class TransposedConvolutionDescriptor {
  static_assert(Element<Compute>, "cudnnxx: cuDNN has no such element type");
  static_assert(SpatialRank >= 1 && SpatialRank <= 3, "cudnnxx: a convolution has 1, 2 or 3 spatial dimensions");

 public:
  using Options = TransposedConvolutionOptions<SpatialRank>;

  /// No padding, stride 1.
  TransposedConvolutionDescriptor() : TransposedConvolutionDescriptor(Options{}) {}

  /// Throws `InvalidArgument` as `ConvolutionDescriptor` does, and for output padding out of its range.
  explicit TransposedConvolutionDescriptor(const Options& o, Location where = Location::current())
      : options_{o}, erased_{detail::at(where, [&] {
          detail::TransposedConvolution erased{
              detail::erase<SpatialRank>(detail::DataTypeOf<Compute>::value,
                                         {o.padding, o.padding_end, o.stride, o.dilation, o.groups, o.mode}),
              {o.output_padding.begin(), o.output_padding.end()}};
          erased.validate();
          return erased;
        })} {}

  /// The output for this input and filter, packed in the filter's format. Throws `InvalidArgument` if their channels
  /// disagree or the padding leaves nothing.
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

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 private:
  friend struct detail::Access;

  Options options_;
  detail::TransposedConvolution erased_;
};

/// One direction of one transposed convolution. x is its own input and y its own output.
template <Direction D, class T>
using TransposedConvolutionPlan = PlanFor<ConvolutionOperands<D, T>>;

namespace detail {

template <class Compute, int N, class X, class XF, class W, class WF>
SharedPlan plan_transposed(HandleView handle, Direction direction,
                           const TransposedConvolutionDescriptor<Compute, N>& convolution,
                           const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter,
                           const Policy& policy, Blending blend) {
  require_convolution<Compute, N, X, XF, W, WF>();
  return Access::erased(convolution).plan(handle, direction, layout_of(input), layout_of(filter), policy, blend);
}

}  // namespace detail

/// y from x and w, with the output that `convolution.output` gives. Engines and errors are those of `plan_convolution`.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] TransposedConvolutionPlan<Direction::forward, X> plan_forward(
    HandleView handle, const TransposedConvolutionDescriptor<Compute, N>& convolution,
    const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter, const Policy& policy = {},
    std::type_identity_t<Blend<X>> blend = {}, Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::plan_transposed(handle, Direction::forward, convolution, input, filter, policy, blend);
  });
}

/// dx from dy and w, with the output that `convolution.output` gives. Engines and errors are those of
/// `plan_convolution`.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] TransposedConvolutionPlan<Direction::backward_data, X> plan_backward_data(
    HandleView handle, const TransposedConvolutionDescriptor<Compute, N>& convolution,
    const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter, const Policy& policy = {},
    std::type_identity_t<Blend<X>> blend = {}, Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::plan_transposed(handle, Direction::backward_data, convolution, input, filter, policy, blend);
  });
}

/// dw from x and dy, with the output that `convolution.output` gives. Engines and errors are those of
/// `plan_convolution`.
template <class Compute, int N, class X, class XF, class W, class WF>
[[nodiscard]] TransposedConvolutionPlan<Direction::backward_filter, X> plan_backward_filter(
    HandleView handle, const TransposedConvolutionDescriptor<Compute, N>& convolution,
    const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter, const Policy& policy = {},
    std::type_identity_t<Blend<X>> blend = {}, Location where = Location::current()) {
  return detail::at(where, [&] {
    return detail::plan_transposed(handle, Direction::backward_filter, convolution, input, filter, policy, blend);
  });
}

}  // namespace cudnnxx
