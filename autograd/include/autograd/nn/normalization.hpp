#pragma once

#include <cstdint>
#include <optional>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of LayerNorm.
struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

/// `layer_norm` with its own weight and bias.
class LayerNorm : public WeightedLayer {
 public:
  explicit LayerNorm(const Dims& normalized_shape, LayerNormOptions options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  Dims normalized_shape_;
  double eps_;
};

/// The options of RMSNorm.
struct RMSNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

/// `rms_norm` with its own weight.
class RMSNorm : public Module {
 public:
  explicit RMSNorm(const Dims& normalized_shape, RMSNormOptions options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;

 protected:
  void members(Members& visit) override;

 private:
  Dims normalized_shape_;
  std::optional<double> eps_;
};

/// The options of GroupNorm.
struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

/// `group_norm` with its own weight and bias (num_channels).
class GroupNorm : public WeightedLayer {
 public:
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, GroupNormOptions options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  std::int64_t num_groups_;
  double eps_;
};

}  // namespace autograd::nn
