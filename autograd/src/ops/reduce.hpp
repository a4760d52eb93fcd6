#pragma once

#include "core/op.hpp"
#include "kernels/reduce.hpp"

namespace autograd::detail {

/// Takes a packed (outer, length, inner) tensor to a packed (outer, 1, inner) one of type `dtype`.
struct Reduce final : Op {
  using Kind = kernels::Reduce::Kind;

  Reduce(Kind how, DType result) : kind(how), dtype(result) {}
  Kind kind;
  DType dtype;

  bool operator==(const Reduce&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// `Tensor::sum` with a result of type `dtype`, which is rounded only once.
Tensor sum_as(const Tensor& input, const Dims& dims, ReduceOptions options, DType dtype);

}  // namespace autograd::detail
