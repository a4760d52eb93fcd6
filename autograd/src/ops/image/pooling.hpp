// The operands of these ops are (N, C, ...) with one to three spatial dimensions, packed and channels-last.
#pragma once

#include "core/op.hpp"
#include "kernels/max_pool.hpp"
#include "kernels/resample.hpp"

namespace autograd::detail {

/// x -> (y, winners). The winners have y's shape; see kernels/max_pool.hpp.
struct MaxPool final : Op {
  explicit MaxPool(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  bool operator==(const MaxPool&) const = default;
  [[nodiscard]] std::string_view name() const override { return "max_pool"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// (dy, winners) -> dx
struct MaxPoolBackward final : Op {
  explicit MaxPoolBackward(const kernels::Pooling& sizes) : shape(sizes) {}
  kernels::Pooling shape;

  bool operator==(const MaxPoolBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "max_pool_backward"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// x -> y for an average pooling or an interpolation; transposed, dy -> dx.
struct Resample final : Op {
  explicit Resample(const kernels::Resampling& resampling) : how(resampling) {}
  kernels::Resampling how;

  bool operator==(const Resample&) const = default;
  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

}  // namespace autograd::detail
