// Layers with PyTorch's arguments, initialisation and keys. They are made on the CPU in float32.
#pragma once

#include <cstdint>

#include "autograd/functional.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

struct LinearOptions {
  bool bias = true;
};

/// `linear` with its own weight (out_features, in_features) and bias.
class Linear : public Module {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, LinearOptions options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;
  Tensor bias;

 protected:
  void members(Members& visit) override;
};

struct Conv2dOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// `conv2d` with its own weight (out_channels, in_channels / groups, height, width) and bias.
class Conv2d : public Module {
 public:
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2 kernel_size, const Conv2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;
  Tensor bias;

 protected:
  void members(Members& visit) override;

 private:
  Conv2dOptions options_;
};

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

/// `relu` as a layer.
class ReLU : public Module {
 public:
  Tensor operator()(const Tensor& input) const { return input.relu(); }
};

/// `max_pool2d` as a layer.
class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(Size2 kernel_size, const MaxPool2dOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor operator()(const Tensor& input) const { return max_pool2d(input, kernel_size_, options_); }

 private:
  Size2 kernel_size_;
  MaxPool2dOptions options_;
};

/// `adaptive_avg_pool2d` as a layer.
class AdaptiveAvgPool2d : public Module {
 public:
  explicit AdaptiveAvgPool2d(Size2 output_size) : output_size_(output_size) {}
  Tensor operator()(const Tensor& input) const { return adaptive_avg_pool2d(input, output_size_); }

 private:
  Size2 output_size_;
};

/// `Tensor::flatten` as a layer; by default it keeps the batch dimension.
class Flatten : public Module {
 public:
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  Tensor operator()(const Tensor& input) const { return input.flatten(start_dim_, end_dim_); }

 private:
  std::int64_t start_dim_;
  std::int64_t end_dim_;
};

}  // namespace autograd::nn
