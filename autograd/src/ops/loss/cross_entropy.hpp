#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// The attributes of `kernels::Classification`.
struct LabelRule {
  std::int64_t ignore_index = 0;
  double smoothing = 0;
  bool normalized = false;

  friend bool operator==(const LabelRule&, const LabelRule&) = default;
};

/// Inputs: packed logits (rows, classes) of any floating-point type; packed labels (rows); and perhaps class weights.
/// Compile may leave gaps between the rows of the logits, here and below.
/// Outputs, like those weights in the logits' compute type: losses (rows); row weights (rows); normalizers (rows, 2).
struct CrossEntropy final : Op {
  explicit CrossEntropy(LabelRule settings) : rule(settings) {}
  LabelRule rule;

  bool operator==(const CrossEntropy&) const = default;
  [[nodiscard]] std::string_view name() const override { return rule.normalized ? "nll_loss" : "cross_entropy"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Inputs: logits; labels; row weights; normalizers; the gradient of the losses, with any stride.
/// Output: the gradient of the logits, which may be given their memory.
struct CrossEntropyBackward final : Op {
  explicit CrossEntropyBackward(LabelRule settings) : rule(settings) {}
  LabelRule rule;

  bool operator==(const CrossEntropyBackward&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return rule.normalized ? "nll_loss_backward" : "cross_entropy_backward";
  }
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// Both of those at once, for logits of a half type with no class weights. Only compile makes it.
/// Inputs: logits; labels; row weights; the gradient of the losses.
/// Outputs: the gradient of the logits, which may be given their memory; then those of `CrossEntropy`.
struct CrossEntropyStep final : Op {
  explicit CrossEntropyStep(LabelRule settings) : rule(settings) {}
  LabelRule rule;

  [[nodiscard]] std::string_view name() const override { return "cross_entropy_with_gradient"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
