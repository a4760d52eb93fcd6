#pragma once

#include "device/calls.hpp"
#include "kernels/widened_convolution.hpp"
#include "ops/image/space_to_depth.hpp"

namespace autograd::detail {

/// A forward Convolution or a FusedConvolution, whose filters `widening` has made from some of `narrow` sizes. The
/// taps that it added play no part, whatever they meet. Only compile passes make it, so it has no gradient.
template <class Plain>
struct WidenedConvolution final : Op {
  WidenedConvolution(Plain op, SpaceToDepth how, Shape sizes)
      : plain(std::move(op)), widening(std::move(how)), narrow(std::move(sizes)) {}
  Plain plain;
  SpaceToDepth widening;
  Shape narrow;

  [[nodiscard]] std::string_view name() const override { return plain.name(); }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override { return plain.infer(inputs); }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    plain.run(inputs, outputs);
    const auto planar = [](const std::array<std::int64_t, 3>& values) { return std::array{values[1], values[2]}; };
    kernels::MendConvolution call{.filters = widening.call(narrow, inputs[1]),
                                  .stride = planar(plain.sliding.stride),
                                  .padding = planar(plain.sliding.padding),
                                  .dilation = planar(plain.sliding.dilation),
                                  .x = data_of(inputs[0]),
                                  .x_sizes = SpaceToDepth::four(inputs[0].shape()),
                                  .bias = inputs.size() > 2 ? data_of(inputs[2]) : nullptr,
                                  .z = inputs.size() > 3 ? data_of(inputs[3]) : nullptr,
                                  .y = data_of(outputs[0]),
                                  .y_sizes = SpaceToDepth::four(plain.shape)};
    if constexpr (requires { plain.relu; }) call.relu = plain.relu;
    launch(outputs[0].device(), call);
  }
};

}  // namespace autograd::detail
