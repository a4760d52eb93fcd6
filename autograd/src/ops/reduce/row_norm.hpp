// Layer, RMS and group norm. Every tensor is packed, and its rows are runs of `length` elements whatever its shape.
// Weights, biases and statistics are of the compute type.
#pragma once

#include "core/op.hpp"

namespace autograd::detail {

struct NormRows {
  std::int64_t length = 0;
  bool centered = true;  ///< False for RMS norm.
  bool has_weight = false;

  friend bool operator==(const NormRows&, const NormRows&) = default;
};

/// (x, [weight], [bias]) -> (y, factors, [means])
struct RowNorm final : Op, NormRows {
  std::int64_t pixels = 1;  ///< For a group norm, the elements of a row that are of one channel.
  double eps = 0;
  bool has_bias = false;
  DType y_type{};

  bool operator==(const RowNorm&) const = default;
  [[nodiscard]] std::string_view name() const override { return centered ? "layer_norm" : "rms_norm"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// (dy, x, factors, [means], [weight]) -> (dx, [dweight], [dbias], [their scratch])
struct RowNormBackward final : Op, NormRows {
  explicit RowNormBackward(const NormRows& rows) : NormRows(rows) {}
  bool sums_weight = false;
  bool sums_bias = false;

  bool operator==(const RowNormBackward&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return centered ? "layer_norm_backward" : "rms_norm_backward";
  }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
