#include "autograd/nn/batch_norm.hpp"

#include "autograd/creation.hpp"
#include "core/check.hpp"

namespace autograd::nn {

using detail::require;

BatchNorm2d::BatchNorm2d(std::int64_t num_features, const BatchNorm2dOptions& options) : options_(options) {
  require(num_features > 0, "BatchNorm2d", "expected a positive number of features, got {}", num_features);
  if (options.affine) {
    weight = ones({num_features}, {.requires_grad = true});
    bias = zeros({num_features}, {.requires_grad = true});
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, {.dtype = int64});
  }
}

Tensor BatchNorm2d::operator()(const Tensor& input) const {
  require(input.dim() == 4, "BatchNorm2d", "expected an input (N, C, H, W), got {}", input.shape());
  const bool training = !options_.track_running_stats || is_training();
  Tensor output =
      batch_norm(input, running_mean, running_var, {weight, bias, training, options_.momentum, options_.eps});
  if (training && options_.track_running_stats) num_batches_tracked.add_(1);
  return output;
}

void BatchNorm2d::members(Members& visit) {
  visit.parameter("weight", weight);
  visit.parameter("bias", bias);
  visit.buffer("running_mean", running_mean);
  visit.buffer("running_var", running_var);
  visit.buffer("num_batches_tracked", num_batches_tracked);
}

}  // namespace autograd::nn
