#pragma once

#include "core/op.hpp"
#include "device/calls.hpp"

namespace autograd::detail {

/// One pass of a convolution with one to three spatial dimensions and no bias. All operands are packed, channels-last
/// and of one type. A transposed convolution is the data pass.
///
///     forward:          (x, w)  -> y
///     backward_data:    (dy, w) -> dx
///     backward_filter:  (dy, x) -> dw
struct Convolution final : Op {
  using Pass = ConvolutionCall::Pass;

  Convolution(Pass which, const Sliding& how, Shape result) : pass(which), sliding(how), shape(std::move(result)) {}
  Pass pass;
  Sliding sliding;
  Shape shape;  ///< Of the result.

  [[nodiscard]] ConvolutionCall::Problem problem(const Layout& first, const Layout& second) const;

  bool operator==(const Convolution&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Packs the operands and applies `op`.
Tensor convolve(Convolution op, const Tensor& first, const Tensor& second);

}  // namespace autograd::detail
