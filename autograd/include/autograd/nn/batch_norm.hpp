#pragma once

#include <cstdint>

#include "autograd/functional/batch_norm.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

struct BatchNorm2dOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
};

/// `batch_norm` over (N, C, H, W), with the batch's statistics in training mode and the running ones in eval mode.
class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(std::int64_t num_features, const BatchNorm2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;

 protected:
  void members(Members& visit) override;

 private:
  BatchNorm2dOptions options_;
};

}  // namespace autograd::nn
