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
};

/// dx from dy and w.
template <class T>
struct ConvolutionOperands<Direction::backward_data, T> {
  In<T> dy;
  In<T> w;
  Out<T> dx;
};

/// dw from x and dy.
template <class T>
struct ConvolutionOperands<Direction::backward_filter, T> {
  In<T> x;
  In<T> dy;
  Out<T> dw;
};

namespace detail {

/// The core orders the operands of every direction as input, filter, output.
template <Direction D, class T>
std::array<Memory, 3> erase(const ConvolutionOperands<D, T>& operands) {
  if constexpr (D == Direction::forward) {
    return {operands.x, operands.w, operands.y};
  } else if constexpr (D == Direction::backward_data) {
    return {operands.dx, operands.w, operands.dy};
  } else {
    return {operands.x, operands.dw, operands.dy};
  }
}

/// Everything that defines one convolution, as run-time values.
struct ConvolutionProblem {
  Direction direction;
  Convolution convolution;
  Layout input;
  Layout filter;
  Layout output;
  Blending blend;

  /// Throws `InvalidArgument` unless the three shapes agree.
  void validate(Location where) const;
  [[nodiscard]] std::string to_string() const;
};

template <class Compute, int N, class X, class XF, class W, class WF, class Y, class YF>
ConvolutionProblem describe(Direction direction, const ConvolutionDescriptor<Compute, N>& convolution,
                            const TensorDescriptor<X, XF>& input, const FilterDescriptor<W, WF>& filter,
                            const TensorDescriptor<Y, YF>& output, Blending blend, Location where) {
  require_convolution<Compute, N, X, XF, W, WF>();
  static_assert(std::same_as<X, Y>, "cudnnxx: the input and the output must have the same element type");
  static_assert(rules::ConvolutionFormats<YF, WF>, "cudnnxx: the output and the filter must have the same format");
  const ConvolutionProblem problem{direction,         Access::erased(convolution), layout_of(input),
                                   layout_of(filter), layout_of(output),           blend};
  problem.validate(where);
  return problem;
}

}  // namespace detail

}  // namespace cudnnxx
