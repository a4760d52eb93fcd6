// The images of these ops are (N, C, ...) of any rank, packed and channels-last, so each is a (pixels, channels) array
// in memory. All other operands are (C), packed, and in the images' compute type.
#pragma once

#include <cstdint>

#include "core/op.hpp"

namespace autograd::detail {

/// The places of the inputs of both forward ops.
struct BatchNormInputs {
  enum : std::uint8_t { image, scale, shift, tracked_mean, tracked_variance };

  friend bool operator==(const BatchNormInputs&, const BatchNormInputs&) = default;
};

/// (x, weight, bias) -> (y, mean, inverse_std), or
/// (x, weight, bias, running_mean, running_var) -> (y, mean, inverse_std, running_mean, running_var), the last two in
/// place.
struct BatchNormTraining final : Op, BatchNormInputs {
  BatchNormTraining(double epsilon, double factor) : eps(epsilon), momentum(factor) {}
  double eps;
  double momentum;

  bool operator==(const BatchNormTraining&) const = default;
  [[nodiscard]] std::string_view name() const override { return "batch_norm"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// (dy, x, weight, mean, inverse_std) -> (dx, dweight, dbias)
struct BatchNormBackward final : Op {
  explicit BatchNormBackward(double epsilon) : eps(epsilon) {}
  double eps;

  bool operator==(const BatchNormBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "batch_norm_backward"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
};

/// (x, weight, bias, running_mean, running_var) -> y
struct BatchNormInference final : Op, BatchNormInputs {
  explicit BatchNormInference(double epsilon) : eps(epsilon) {}
  double eps;

  bool operator==(const BatchNormInference&) const = default;
  [[nodiscard]] std::string_view name() const override { return "batch_norm_inference"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

}  // namespace autograd::detail
