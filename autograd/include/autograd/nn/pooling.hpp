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
struct AdaptiveMaxPool1d : detail::FunctionLayer<adaptive_max_pool1d, Size1> {
  using FunctionLayer::FunctionLayer;
};

/// `adaptive_max_pool2d` as a layer, made from the `output_size`.
struct AdaptiveMaxPool2d : detail::FunctionLayer<adaptive_max_pool2d, Size2> {
  using FunctionLayer::FunctionLayer;
};

/// `adaptive_max_pool3d` as a layer, made from the `output_size`.
struct AdaptiveMaxPool3d : detail::FunctionLayer<adaptive_max_pool3d, Size3> {
  using FunctionLayer::FunctionLayer;
};

/// `adaptive_avg_pool1d` as a layer, made from the `output_size`.
struct AdaptiveAvgPool1d : detail::FunctionLayer<adaptive_avg_pool1d, Size1> {
  using FunctionLayer::FunctionLayer;
};

/// `adaptive_avg_pool2d` as a layer, made from the `output_size`.
struct AdaptiveAvgPool2d : detail::FunctionLayer<adaptive_avg_pool2d, Size2> {
  using FunctionLayer::FunctionLayer;
};

/// `adaptive_avg_pool3d` as a layer, made from the `output_size`.
struct AdaptiveAvgPool3d : detail::FunctionLayer<adaptive_avg_pool3d, Size3> {
  using FunctionLayer::FunctionLayer;
};

/// `interpolate` as a layer.
struct Upsample : detail::FunctionLayer<interpolate, InterpolateOptions> {
  explicit Upsample(InterpolateOptions options) : FunctionLayer(std::move(options)) {}
};

}  // namespace autograd::nn
