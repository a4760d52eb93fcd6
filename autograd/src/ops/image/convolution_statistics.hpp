#pragma once

#include "ops/image/convolution.hpp"

namespace autograd::detail {

/// A forward convolution of 2-D float16 images on a GPU, and the `Moments` of its result.
/// (x, w) -> (y, mean, deviation, scratch)
struct ConvolutionStatistics final : Op {
  ConvolutionStatistics(Convolution first, Layout view) : convolution(std::move(first)), pixels(std::move(view)) {}
  Convolution convolution;
  Layout pixels;  ///< How the moments see y. Each of y's pixels may be several of these.

  [[nodiscard]] std::string_view name() const override { return "convolution_statistics"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
