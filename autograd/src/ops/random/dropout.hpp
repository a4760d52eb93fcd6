#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// (x, random state) -> x with some elements zeroed and the rest scaled, all packed. It is its own gradient.
struct Dropout final : Op {
  explicit Dropout(double probability) : p(probability) {}
  double p;

  bool operator==(const Dropout&) const = default;
  [[nodiscard]] std::string_view name() const override { return "dropout"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Throws unless `p` is in [0, 1].
inline void require_probability(std::string_view op, double p) {
  require(p >= 0 && p <= 1, op, "expected a dropout probability in [0, 1], got {}", p);
}

}  // namespace autograd::detail
