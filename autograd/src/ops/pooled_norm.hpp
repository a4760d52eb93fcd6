// What compile() makes of a max pooling after a batch norm in training. The operands are as in pooling.hpp and
// channel_norm.hpp.
#pragma once

#include "ops/pooling.hpp"

namespace autograd::detail {

/// (x, affine) -> (the x of each window's winner, winners), for the winners of affine(x).
struct MaxPoolBeforeAffine final : Op {
  explicit MaxPoolBeforeAffine(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool_before_norm"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override { return MaxPool{shape}.infer(inputs); }
  void run(TensorSpan in, TensorSpan out) const override;
};

/// (dy, winners, x, coefficients) -> dx: a MaxPoolBackward and the ChannelGradient of its result.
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
