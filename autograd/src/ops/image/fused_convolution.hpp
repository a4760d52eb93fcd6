#pragma once

#include "core/op.hpp"
#include "device/calls.hpp"

namespace autograd::detail {

/// (x, w, bias) or (x, w, bias, z) -> y = conv(x, w) + bias + z, with a ReLU if asked. x and w are as Convolution takes
/// them, bias is (K, 1, ...), z is laid out as y, and all are of one type. Only compile passes make it, so it has no
/// gradient.
struct FusedConvolution final : Op {
  FusedConvolution(const Sliding& how, Shape result, bool rectifies)
      : sliding(how), shape(std::move(result)), relu(rectifies) {}
  Sliding sliding;
  Shape shape;  ///< Of y.
  bool relu;

  [[nodiscard]] std::string_view name() const override { return relu ? "convolution_bias_relu" : "convolution_bias"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
