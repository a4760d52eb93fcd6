#pragma once

#include <array>

#include "core/op.hpp"
#include "device/launch.hpp"
#include "kernels/space_to_depth.hpp"

namespace autograd::detail {

/// x (N, C, H, W), of any layout and floating-point type -> y, as kernels/space_to_depth.hpp defines it. Only compile
/// passes make it, so it has no gradient.
struct SpaceToDepth final : Op {
  std::array<int, 2> block{1, 1};
  std::array<int, 2> padding{0, 0};
  int shift = 0;
  Layout result{};  ///< Packed and channels-last.

  [[nodiscard]] std::string_view name() const override { return "space_to_depth"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {{result}}; }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const auto four = [](const Shape& values) { return std::array{values[0], values[1], values[2], values[3]}; };
    const Tensor& x = inputs[0];
    launch(x.device(), kernels::SpaceToDepth{.block = block,
                                             .padding = padding,
                                             .shift = shift,
                                             .x = data_of(x),
                                             .x_type = kernel_type(x.dtype()),
                                             .x_sizes = four(x.shape()),
                                             .x_strides = four(x.strides()),
                                             .y = data_of(outputs[0]),
                                             .y_type = kernel_type(result.dtype),
                                             .y_sizes = four(result.shape)});
  }
};

}  // namespace autograd::detail
