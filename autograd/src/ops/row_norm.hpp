// Layer norm and RMS norm. Every tensor is packed, and its rows are runs of `length` elements whatever its shape.
// Weights, biases and statistics are of the compute type.
#pragma once

#include <array>
#include <optional>

#include "core/op.hpp"

namespace autograd::detail {

/// (x, [weight], [bias], [addend]) -> (y, statistics, [x + addend]). Only compile gives it an addend.
struct RowNorm final : Op {
  std::int64_t length = 0;
  bool centered = true;  ///< False for RMS norm.
  double eps = 0;
  bool has_weight = false;
  bool has_bias = false;
  DType y_type{};
  std::optional<DType> total_type{};  ///< That of x + addend, if there is an addend.

  bool operator==(const RowNorm&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// (dy, x, statistics, [weight], [addend]) -> (dx + addend, [its copy], [each of the sums], [their scratch])
struct RowNormBackward final : Op {
  std::int64_t length = 0;
  bool centered = true;
  bool has_weight = false;
  bool has_addend = false;
  std::optional<DType> copy_type{};
  /// The type of each wanted sum over the rows: dweight, dbias, and the sum of the first output.
  std::array<std::optional<DType>, 3> sum_types{};

  [[nodiscard]] bool has_sums() const { return sum_types[0] || sum_types[1] || sum_types[2]; }

  bool operator==(const RowNormBackward&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return centered ? "layer_norm_backward" : "rms_norm_backward";
  }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
