#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// (x, random state) -> x with some elements zeroed and the rest scaled, all packed. It is its own gradient.
/// (random state) -> for `mask_of` elements, a bit that says whether each is kept.
struct Dropout final : Op {
  explicit Dropout(double probability, std::int64_t elements = 0) : p(probability), mask_of(elements) {}
  double p;
  std::int64_t mask_of;  ///< Only compile sets it.

  [[nodiscard]] double scale() const { return p < 1 ? 1 / (1 - p) : 0; }

  bool operator==(const Dropout&) const = default;
  [[nodiscard]] std::string_view name() const override { return mask_of > 0 ? "dropout_mask" : "dropout"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

}  // namespace autograd::detail
