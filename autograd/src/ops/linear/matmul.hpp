#pragma once

#include "core/op.hpp"
#include "device/calls.hpp"

namespace autograd::detail {

/// (a, b, [bias]) -> a b + bias, packed. `a` and `b` are both matrices or, with no bias, both batches of one length,
/// and each has rows or columns of neighbours. The bias is packed. Compile may leave gaps in the result.
struct Matmul final : Op {
  bool widens = false;  ///< Gives float32 from a half type. Only compile sets it.

  static MatmulCall::Problem problem(const Layout& a, const Layout& b, bool has_bias);

  bool operator==(const Matmul&) const = default;
  [[nodiscard]] std::string_view name() const override { return "matmul"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// For passes: the product of matrices that `Matmul` takes, in their compute type.
Tensor wide_product(const Tensor& a, const Tensor& b);

}  // namespace autograd::detail
