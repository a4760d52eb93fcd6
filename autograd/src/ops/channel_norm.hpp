// The pieces that compile() makes of a batch norm in training; kernels/channel_norm.hpp has their formulas. Images are
// packed and channels-last. A list's parts in brackets are there if the op's flag for them is set.
#pragma once

#include "core/op.hpp"
#include "kernels/channel_norm.hpp"

namespace autograd::detail {

/// Whether these ops take images of this layout.
bool suits_channel_ops(const Layout& images);

/// (x, weight, bias, [running_mean, running_var]) -> (affine, mean, inverse_std, [running_mean, running_var])
struct ChannelStatistics final : Op {
  ChannelStatistics(double epsilon, double factor) : eps(epsilon), momentum(factor) {}
  double eps;
  double momentum;

  [[nodiscard]] std::string_view name() const override { return "batch_norm_statistics"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
  /// What `run` launches.
  [[nodiscard]] kernels::ChannelStatistics call(TensorSpan in, TensorSpan out) const;
};

/// (x, affine, [residual, [its affine]]) -> (y, [mask])
struct ChannelAffine final : Op {
  bool adds = false;
  bool normalises_residual = false;
  bool relu = false;
  bool writes_mask = false;

  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
};

/// (dy, x, weight, mean, inverse_std, [mask], [addend], [a twin's x, weight, mean, inverse_std])
/// -> (coefficients, dweight, dbias, [g], [the twin's three])
struct ChannelGradientSums final : Op {
  explicit ChannelGradientSums(std::int64_t values_in_a_channel) : count(values_in_a_channel) {}
  std::int64_t count;
  bool masked = false;
  bool regates = false;  ///< The forward pass's affine stands in for the mask.
  bool adds = false;
  bool writes_gradient = false;
  bool has_twin = false;

  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
};

/// (dy, x, coefficients, [mask], [a twin's x, coefficients]) -> (dx, [y or the twin's dx])
struct ChannelGradient final : Op {
  bool masked = false;
  bool regates = false;          ///< The forward pass's affine stands in for the mask.
  bool repeats_forward = false;  ///< Only if it regates.
  bool has_twin = false;

  [[nodiscard]] std::string_view name() const override;
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan in, TensorSpan out) const override;
};

}  // namespace autograd::detail
