#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// The running sums along the middle dimension of a packed (outer, length, inner) float32, float64 or int64 tensor.
struct Scan final : Op {
  bool operator==(const Scan&) const = default;
  [[nodiscard]] std::string_view name() const override { return "cumsum"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

}  // namespace autograd::detail
