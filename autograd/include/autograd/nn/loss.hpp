#pragma once

#include <concepts>
#include <utility>

#include "autograd/functional/loss.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// A function of functional/loss.hpp with its options, as a module. Weights among them are its buffers.
template <auto Compute, class Options>
class Loss : public Module {
 public:
  Loss() = default;
  explicit Loss(Options options) : options_(std::move(options)) {}

  Tensor operator()(const std::same_as<Tensor> auto&... tensors) const { return Compute(tensors..., options_); }

 protected:
  void members([[maybe_unused]] Members& visit) override {
    if constexpr (requires { options_.weight; }) visit.buffer("weight", options_.weight);
    if constexpr (requires { options_.pos_weight; }) visit.buffer("pos_weight", options_.pos_weight);
  }

 private:
  Options options_{};
};

using CrossEntropyLoss = Loss<cross_entropy, CrossEntropyOptions>;
using NLLLoss = Loss<nll_loss, NllLossOptions>;
using MSELoss = Loss<mse_loss, LossOptions>;
using L1Loss = Loss<l1_loss, LossOptions>;
using HuberLoss = Loss<huber_loss, HuberLossOptions>;
using SmoothL1Loss = Loss<smooth_l1_loss, SmoothL1LossOptions>;
using BCELoss = Loss<binary_cross_entropy, BinaryCrossEntropyOptions>;
using BCEWithLogitsLoss = Loss<binary_cross_entropy_with_logits, BinaryCrossEntropyWithLogitsOptions>;
using KLDivLoss = Loss<kl_div, KlDivOptions>;
using CTCLoss = Loss<ctc_loss, CtcLossOptions>;

}  // namespace autograd::nn
