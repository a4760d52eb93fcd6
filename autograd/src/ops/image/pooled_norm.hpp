// What compile() makes of a max pooling after a batch norm in training. The operands are as in pooling.hpp.
#pragma once

#include "ops/image/pooling.hpp"

namespace autograd::detail {

/// (x, weight) -> (the x of each window's winner, winners), for the winners of x * weight.
struct MaxPoolBeforeAffine final : Op {
  explicit MaxPoolBeforeAffine(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool_before_norm"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override { return MaxPool{shape}.infer(inputs); }
  void run(TensorSpan in, TensorSpan out) const override;
};

/// (dy, winners, x, coefficients) -> dx: a MaxPoolBackward, and the batch norm's gradient for its result.
struct PooledChannelGradient final : Op {
  explicit PooledChannelGradient(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool_batch_norm_gradient"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return MaxPoolBackward{shape}.infer(inputs);
  }
  void run(TensorSpan in, TensorSpan out) const override;
};

}  // namespace autograd::detail
