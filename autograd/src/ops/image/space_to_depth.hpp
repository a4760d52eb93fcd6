#pragma once

#include <array>

#include "core/op.hpp"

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
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
