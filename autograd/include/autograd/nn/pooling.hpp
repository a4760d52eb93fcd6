#pragma once

#include "autograd/functional/pooling.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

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

}  // namespace autograd::nn
