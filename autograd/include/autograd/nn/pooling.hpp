#pragma once

#include <utility>

#include "autograd/detail/function_layers.hpp"
#include "autograd/functional/interpolate.hpp"
#include "autograd/functional/pooling.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `max_pool1d` as a layer, made from the `kernel_size` and its options.
struct MaxPool1d : detail::PoolLayer<1, MaxPoolOptions, max_pool1d> {
  using PoolLayer::PoolLayer;
};

/// `max_pool2d` as a layer, made from the `kernel_size` and its options.
struct MaxPool2d : detail::PoolLayer<2, MaxPoolOptions, max_pool2d> {
  using PoolLayer::PoolLayer;
};

/// `max_pool3d` as a layer, made from the `kernel_size` and its options.
struct MaxPool3d : detail::PoolLayer<3, MaxPoolOptions, max_pool3d> {
  using PoolLayer::PoolLayer;
};

/// `avg_pool1d` as a layer, made from the `kernel_size` and its options.
struct AvgPool1d : detail::PoolLayer<1, AvgPoolOptions, avg_pool1d> {
  using PoolLayer::PoolLayer;
};

/// `avg_pool2d` as a layer, made from the `kernel_size` and its options.
struct AvgPool2d : detail::PoolLayer<2, AvgPoolOptions, avg_pool2d> {
  using PoolLayer::PoolLayer;
};

/// `avg_pool3d` as a layer, made from the `kernel_size` and its options.
struct AvgPool3d : detail::PoolLayer<3, AvgPoolOptions, avg_pool3d> {
  using PoolLayer::PoolLayer;
};

/// `adaptive_max_pool1d` as a layer, made from the `output_size`.
struct AdaptiveMaxPool1d : detail::AdaptivePoolLayer<1, adaptive_max_pool1d> {
  using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// `adaptive_max_pool2d` as a layer, made from the `output_size`.
struct AdaptiveMaxPool2d : detail::AdaptivePoolLayer<2, adaptive_max_pool2d> {
  using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// `adaptive_max_pool3d` as a layer, made from the `output_size`.
struct AdaptiveMaxPool3d : detail::AdaptivePoolLayer<3, adaptive_max_pool3d> {
  using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// `adaptive_avg_pool1d` as a layer, made from the `output_size`.
struct AdaptiveAvgPool1d : detail::AdaptivePoolLayer<1, adaptive_avg_pool1d> {
  using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// `adaptive_avg_pool2d` as a layer, made from the `output_size`.
struct AdaptiveAvgPool2d : detail::AdaptivePoolLayer<2, adaptive_avg_pool2d> {
  using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// `adaptive_avg_pool3d` as a layer, made from the `output_size`.
struct AdaptiveAvgPool3d : detail::AdaptivePoolLayer<3, adaptive_avg_pool3d> {
  using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// `interpolate` as a layer.
class Upsample : public Module {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  Tensor operator()(const Tensor& input) const try {
    return interpolate(input, options_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  InterpolateOptions options_;
};

}  // namespace autograd::nn
