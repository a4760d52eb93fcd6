// The bases of layers that only hold a function's options.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <tuple>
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

/// `Compute(input, settings...)` as a layer.
template <auto Compute, class... Settings>
class FunctionLayer : public nn::Module {
 public:
  explicit(sizeof...(Settings) > 0) FunctionLayer(Settings... settings) : settings_(std::move(settings)...) {}
  Tensor operator()(const Tensor& input) const try {
    return std::apply([&](const Settings&... settings) { return std::invoke(Compute, input, settings...); }, settings_);
  } catch (const InvalidArgument& error) {
    rethrow_named(error);
  }

 private:
  std::tuple<Settings...> settings_;
};

/// A pooling function with sliding windows, as a layer.
template <std::size_t Rank, template <std::size_t> class Options, auto Compute>
struct PoolLayer : FunctionLayer<Compute, Sizes<Rank>, Options<Rank>> {
  explicit PoolLayer(Sizes<Rank> kernel_size, const Options<Rank>& options = {})
      : PoolLayer::FunctionLayer(kernel_size, options) {}
};

}  // namespace autograd::detail
