// The bases of layers that only hold a function's options.
#pragma once

#include <concepts>
#include <cstddef>
#include <utility>

#include "autograd/functional/sizes.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::detail {

/// A function of functional/loss.hpp with its options, as a module. Weights among them are its buffers.
template <auto Compute, class Options>
class LossLayer : public nn::Module {
 public:
  LossLayer() = default;
  explicit LossLayer(Options options) : options_(std::move(options)) {}

  Tensor operator()(const std::same_as<Tensor> auto&... tensors) const { return Compute(tensors..., options_); }

 protected:
  void members([[maybe_unused]] nn::Members& visit) override {
    if constexpr (requires { options_.weight; }) visit.buffer("weight", options_.weight);
    if constexpr (requires { options_.pos_weight; }) visit.buffer("pos_weight", options_.pos_weight);
  }

 private:
  Options options_{};
};

/// A pooling function with sliding windows, as a layer.
template <std::size_t Rank, template <std::size_t> class Options, auto Compute>
class PoolLayer : public nn::Module {
 public:
  explicit PoolLayer(Sizes<Rank> kernel_size, const Options<Rank>& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor operator()(const Tensor& input) const try {
    return Compute(input, kernel_size_, options_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  Sizes<Rank> kernel_size_;
  Options<Rank> options_;
};

/// An adaptive pooling function as a layer.
template <std::size_t Rank, auto Compute>
class AdaptivePoolLayer : public nn::Module {
 public:
  explicit AdaptivePoolLayer(Sizes<Rank> output_size) : output_size_(output_size) {}
  Tensor operator()(const Tensor& input) const try {
    return Compute(input, output_size_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  Sizes<Rank> output_size_;
};

}  // namespace autograd::detail
