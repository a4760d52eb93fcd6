/// @file
/// The losses as modules. Their options may be left out, and a weight among them is a buffer.
#pragma once

#include "autograd/detail/function_layers.hpp"
#include "autograd/functional/loss.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `cross_entropy` as a module: `CrossEntropyLoss{options}(input, target)`.
struct CrossEntropyLoss : detail::LossLayer<cross_entropy, CrossEntropyOptions> {
  using LossLayer::LossLayer;
};

/// `nll_loss` as a module: `NLLLoss{options}(input, target)`.
struct NLLLoss : detail::LossLayer<nll_loss, NllLossOptions> {
  using LossLayer::LossLayer;
};

/// `mse_loss` as a module: `MSELoss{options}(input, target)`.
struct MSELoss : detail::LossLayer<mse_loss, LossOptions> {
  using LossLayer::LossLayer;
};

/// `l1_loss` as a module: `L1Loss{options}(input, target)`.
struct L1Loss : detail::LossLayer<l1_loss, LossOptions> {
  using LossLayer::LossLayer;
};

/// `huber_loss` as a module: `HuberLoss{options}(input, target)`.
struct HuberLoss : detail::LossLayer<huber_loss, HuberLossOptions> {
  using LossLayer::LossLayer;
};

/// `smooth_l1_loss` as a module: `SmoothL1Loss{options}(input, target)`.
struct SmoothL1Loss : detail::LossLayer<smooth_l1_loss, SmoothL1LossOptions> {
  using LossLayer::LossLayer;
};

/// `binary_cross_entropy` as a module: `BCELoss{options}(input, target)`.
struct BCELoss : detail::LossLayer<binary_cross_entropy, BinaryCrossEntropyOptions> {
  using LossLayer::LossLayer;
};

/// `binary_cross_entropy_with_logits` as a module: `BCEWithLogitsLoss{options}(input, target)`.
struct BCEWithLogitsLoss : detail::LossLayer<binary_cross_entropy_with_logits, BinaryCrossEntropyWithLogitsOptions> {
  using LossLayer::LossLayer;
};

/// `kl_div` as a module: `KLDivLoss{options}(input, target)`.
struct KLDivLoss : detail::LossLayer<kl_div, KlDivOptions> {
  using LossLayer::LossLayer;
};

/// `ctc_loss` as a module: `CTCLoss{options}(log_probs, targets, input_lengths, target_lengths)`.
struct CTCLoss : detail::LossLayer<ctc_loss, CtcLossOptions> {
  using LossLayer::LossLayer;
};

}  // namespace autograd::nn
