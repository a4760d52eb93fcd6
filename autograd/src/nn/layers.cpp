#include "autograd/nn/layers.hpp"

#include <cmath>

#include "autograd/creation.hpp"
#include "autograd/nn/sequential.hpp"
#include "core/check.hpp"

namespace autograd::nn {
namespace {

using detail::require;

/// PyTorch's default for weights and biases, kaiming_uniform_ with a = sqrt(5), comes to this.
Tensor initialise(const Tensor& tensor, std::int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return tensor.uniform_(-bound, bound).requires_grad_();
}

}  // namespace

Linear::Linear(std::int64_t in_features, std::int64_t out_features, LinearOptions options) {
  require(in_features > 0 && out_features > 0, "Linear", "expected positive sizes, got {} and {}", in_features,
          out_features);
  weight = initialise(empty({out_features, in_features}), in_features);
  if (options.bias) bias = initialise(empty({out_features}), in_features);
}

Tensor Linear::operator()(const Tensor& input) const { return linear(input, weight, bias); }

void Linear::members(Members& visit) {
  visit.parameter("weight", weight);
  visit.parameter("bias", bias);
}

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2 kernel_size, const Conv2dOptions& options)
    : options_(options) {
  require(in_channels > 0 && out_channels > 0 && kernel_size.height > 0 && kernel_size.width > 0, "Conv2d",
          "expected positive sizes, got {} and {} channels and a {} by {} kernel", in_channels, out_channels,
          kernel_size.height, kernel_size.width);
  require(options.groups > 0 && in_channels % options.groups == 0 && out_channels % options.groups == 0, "Conv2d",
          "expected groups that divide {} and {} channels, got {}", in_channels, out_channels, options.groups);
  const Tensor filters = empty({out_channels, in_channels / options.groups, kernel_size.height, kernel_size.width});
  const std::int64_t fan_in = filters.numel() / out_channels;
  weight = initialise(filters.contiguous(MemoryFormat::channels_last), fan_in);
  if (options.bias) bias = initialise(empty({out_channels}), fan_in);
}

Tensor Conv2d::operator()(const Tensor& input) const {
  return conv2d(input, weight, {bias, options_.stride, options_.padding, options_.dilation, options_.groups});
}

void Conv2d::members(Members& visit) {
  visit.parameter("weight", weight);
  visit.parameter("bias", bias);
}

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

Tensor Sequential::operator()(const Tensor& input) const {
  Tensor x = input;
  for (const Slot& slot : slots_) x = slot.call(slot.layer, x);
  return x;
}

void Sequential::members(Members& visit) {
  for (std::size_t i = 0; i < size(); ++i) visit.module(std::to_string(i), at(i));
}

void Sequential::refuse(std::size_t index) const {
  require(index < size(), "Sequential", "index {} is out of range for {} layers", index, size());
  detail::fail("Sequential", "layer {} is not of the type asked for", index);
}

}  // namespace autograd::nn
