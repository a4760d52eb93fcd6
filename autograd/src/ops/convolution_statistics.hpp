#pragma once

#include "ops/channel_norm.hpp"
#include "ops/convolution.hpp"

namespace autograd::detail {

/// A forward convolution of 2-D float16 images on a GPU, and the statistics of its result.
/// (x, w, weight, bias, [running_mean, running_var]) -> (y, affine, mean, inverse_std, [running_mean, running_var],
/// sums)
struct ConvolutionStatistics final : Op {
  ConvolutionStatistics(Convolution first, ChannelStatistics second, Layout view)
      : convolution(std::move(first)), statistics(std::move(second)), images(std::move(view)) {}
  Convolution convolution;
  ChannelStatistics statistics;
  Layout images;  ///< How the statistics see y. Each of y's pixels may be several of these.

  [[nodiscard]] std::string_view name() const override { return "convolution_statistics"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

struct ConvolutionSumsCall {
  ConvolutionCall::Problem problem{};
  const void* x = nullptr;
  const void* w = nullptr;
  void* y = nullptr;
  float* sums = nullptr;   ///< (2, channels): of y, and of its square.
  bool* served = nullptr;  ///< Set if cuDNN has an engine for the whole. Otherwise nothing is launched.
};

}  // namespace autograd::detail
