#pragma once

#include <array>

#include <cudnnxx/convolution/descriptor.hpp>
#include <cudnnxx/operand.hpp>

namespace cudnnxx {

/// Which of a convolution's three tensors is computed from the other two.
enum class Direction { forward, backward_data, backward_filter };

/// The memory of one run. The operand that is written must not overlap the others.
template <Direction D, class T>
struct ConvolutionOperands;

/// y from x and w.
template <class T>
struct ConvolutionOperands<Direction::forward, T> {
  In<T> x;
  In<T> w;
  Out<T> y;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {x, w, y}; }
};

/// dx from dy and w.
template <class T>
struct ConvolutionOperands<Direction::backward_data, T> {
  In<T> dy;
  In<T> w;
  Out<T> dx;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {dx, w, dy}; }
};

/// dw from x and dy.
template <class T>
struct ConvolutionOperands<Direction::backward_filter, T> {
  In<T> x;
  In<T> dy;
  Out<T> dw;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {x, dw, dy}; }
};

namespace detail {

/// Everything that defines one convolution, as run-time values.
struct ConvolutionProblem {
  Direction direction;
  Convolution convolution;
  Layout input;
  Layout filter;
  Layout output;
  Blending blend;

  /// Throws `InvalidArgument` unless the three shapes agree.
  void validate() const;
  [[nodiscard]] std::string to_string() const;
};

template <class Compute, int N, class X, class XF, class W, class WF, class Y, class YF>
ConvolutionProblem describe(Direction direction, const ConvolutionDescriptor<Compute, N>& convolution,
                            const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter,
                            const TensorDescriptor<Y, YF>& output, Blending blend) {
  require_convolution<Compute, N, X, XF, W, WF>();
  static_assert(std::same_as<X, Y>, "cudnnxx: the input and the output must have the same element type");
  static_assert(rules::ConvolutionFormats<YF, WF>, "cudnnxx: the output and the filter must have the same format");
  const ConvolutionProblem problem{direction,         Access::erased(convolution), layout_of(input),
                                   layout_of(filter), layout_of(output),           blend};
  problem.validate();
  return problem;
}

}  // namespace detail

}  // namespace cudnnxx
