#pragma once

#include "core/op.hpp"
#include "kernels/softmax.hpp"

namespace autograd::detail {

/// (x) -> y of type `dtype`, along the last dimension of a packed tensor.
struct Softmax final : Op {
  using Kind = kernels::Softmax::Kind;

  Softmax(Kind which, DType result_type) : kind(which), dtype(result_type) {}
  Kind kind;
  DType dtype;

  bool operator==(const Softmax&) const = default;
  [[nodiscard]] std::string_view name() const override { return kind == Kind::log ? "log_softmax" : "softmax"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Packed (dy, y) -> dx of type `dtype`.
struct SoftmaxBackward final : Op {
  SoftmaxBackward(Softmax::Kind which, DType result_type) : kind(which), dtype(result_type) {}
  Softmax::Kind kind;
  DType dtype;

  bool operator==(const SoftmaxBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "softmax_backward"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// The same in other ops, and in the compute type.
Tensor softmax_gradient(Softmax::Kind kind, const Tensor& grad, const Tensor& result);

}  // namespace autograd::detail
