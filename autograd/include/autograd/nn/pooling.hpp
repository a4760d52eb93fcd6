#pragma once

#include <cstddef>
#include <utility>

#include "autograd/functional/interpolate.hpp"
#include "autograd/functional/pooling.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// A pooling function with sliding windows, as a layer.
template <std::size_t Rank, template <std::size_t> class Options, auto Function>
class PoolNd : public Module {
 public:
  explicit PoolNd(Sizes<Rank> kernel_size, const Options<Rank>& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor operator()(const Tensor& input) const { return Function(input, kernel_size_, options_); }

 private:
  Sizes<Rank> kernel_size_;
  Options<Rank> options_;
};

struct MaxPool1d : PoolNd<1, MaxPoolOptions, max_pool1d> {
  using PoolNd::PoolNd;
};
struct MaxPool2d : PoolNd<2, MaxPoolOptions, max_pool2d> {
  using PoolNd::PoolNd;
};
struct MaxPool3d : PoolNd<3, MaxPoolOptions, max_pool3d> {
  using PoolNd::PoolNd;
};
struct AvgPool1d : PoolNd<1, AvgPoolOptions, avg_pool1d> {
  using PoolNd::PoolNd;
};
struct AvgPool2d : PoolNd<2, AvgPoolOptions, avg_pool2d> {
  using PoolNd::PoolNd;
};
struct AvgPool3d : PoolNd<3, AvgPoolOptions, avg_pool3d> {
  using PoolNd::PoolNd;
};

/// An adaptive pooling function as a layer.
template <std::size_t Rank, auto Function>
class AdaptivePoolNd : public Module {
 public:
  explicit AdaptivePoolNd(Sizes<Rank> output_size) : output_size_(output_size) {}
  Tensor operator()(const Tensor& input) const { return Function(input, output_size_); }

 private:
  Sizes<Rank> output_size_;
};

struct AdaptiveMaxPool1d : AdaptivePoolNd<1, adaptive_max_pool1d> {
  using AdaptivePoolNd::AdaptivePoolNd;
};
struct AdaptiveMaxPool2d : AdaptivePoolNd<2, adaptive_max_pool2d> {
  using AdaptivePoolNd::AdaptivePoolNd;
};
struct AdaptiveMaxPool3d : AdaptivePoolNd<3, adaptive_max_pool3d> {
  using AdaptivePoolNd::AdaptivePoolNd;
};
struct AdaptiveAvgPool1d : AdaptivePoolNd<1, adaptive_avg_pool1d> {
  using AdaptivePoolNd::AdaptivePoolNd;
};
struct AdaptiveAvgPool2d : AdaptivePoolNd<2, adaptive_avg_pool2d> {
  using AdaptivePoolNd::AdaptivePoolNd;
};
struct AdaptiveAvgPool3d : AdaptivePoolNd<3, adaptive_avg_pool3d> {
  using AdaptivePoolNd::AdaptivePoolNd;
};

/// `interpolate` as a layer.
class Upsample : public Module {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  Tensor operator()(const Tensor& input) const { return interpolate(input, options_); }

 private:
  InterpolateOptions options_;
};

}  // namespace autograd::nn
