#pragma once

#include "core/op.hpp"
#include "kernels/reduce.hpp"

namespace autograd::detail {

/// Takes a packed (outer, length, inner) tensor to a packed (outer, 1, inner) one of type `dtype`.
struct Reduce final : Op {
  using Kind = kernels::Reduce::Kind;

  Reduce(Kind how, DType result, double over = 1) : kind(how), dtype(result), divisor(over) {}
  Kind kind;
  DType dtype;
  double divisor;  ///< For squares and root.

  bool operator==(const Reduce&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// `Tensor::sum` with a result of type `dtype`, which is rounded only once.
Tensor sum_as(const Tensor& input, const Dims& dims, ReduceOptions options, DType dtype);

/// The sum of the squares of reals over `divisor`, or if `kind` says so its root, in their compute type.
Tensor reduce_squares(Reduce::Kind kind, const Tensor& input, const Dims& dims, ReduceOptions options, double divisor);

}  // namespace autograd::detail
