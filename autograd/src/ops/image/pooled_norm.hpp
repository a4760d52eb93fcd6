// What compile() makes of a max pooling after a batch norm in training. The operands are as in pooling.hpp.
#pragma once

#include "device/launch.hpp"
#include "ops/image/pooling.hpp"

namespace autograd::detail {

/// (x, weight) -> (the x of each window's winner, winners), for the winners of x * weight.
struct MaxPoolBeforeAffine final : Op {
  explicit MaxPoolBeforeAffine(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool_before_norm"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override { return MaxPool{shape}.infer(inputs); }

  void run(TensorSpan in, TensorSpan out) const override {
    launch(in[0].device(), kernels::MaxPool{.shape = shape,
                                            .x = data_of(in[0]),
                                            .y = data_of(out[0]),
                                            .winners = data_of(out[1]),
                                            .scale = data_of(in[1])});
  }
};

/// (dy, winners, x, coefficients) -> dx: a MaxPoolBackward, and the batch norm's gradient for its result.
struct PooledChannelGradient final : Op {
  explicit PooledChannelGradient(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  [[nodiscard]] std::string_view name() const override { return "max_pool_batch_norm_gradient"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return MaxPoolBackward{shape}.infer(inputs);
  }

  void run(TensorSpan in, TensorSpan out) const override {
    launch(in[0].device(), kernels::MaxPoolBackward{.shape = shape,
                                                    .dy = data_of(in[0]),
                                                    .winners = data_of(in[1]),
                                                    .dx = data_of(out[0]),
                                                    .coefficients = data_of(in[3]),
                                                    .x = data_of(in[2])});
  }
};

}  // namespace autograd::detail
