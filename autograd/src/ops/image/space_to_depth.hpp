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
    const Tensor& x = inputs[0];
    kernels::SpaceToDepth whole = call(x.shape(), outputs[0]);
    whole.x = data_of(x);
    whole.x_type = kernel_type(x.dtype());
    whole.x_strides = four(x.strides());
    launch(x.device(), whole);
  }

  /// The kernel's arguments, with only the sizes of x.
  [[nodiscard]] kernels::SpaceToDepth call(const Shape& x, const Tensor& y) const {
    return {.block = block,
            .padding = padding,
            .shift = shift,
            .x_sizes = four(x),
            .y = data_of(y),
            .y_type = kernel_type(result.dtype),
            .y_sizes = four(result.shape)};
  }

  static std::array<std::int64_t, 4> four(const Shape& values) { return {values[0], values[1], values[2], values[3]}; }
};

}  // namespace autograd::detail
