/// @file
/// The losses of torch.nn.functional. They compute in float32 or float64, and give the input's type or, under autocast,
/// float32. A label or a length out of range throws InvalidArgument: at once on the CPU, and at the next read or
/// `synchronize` on the GPU.
#pragma once

#include <cstdint>

#include "autograd/tensor.hpp"

namespace autograd {

/// How a loss combines its elements. `batchmean`, the sum over the size of dimension 0, is for `kl_div` alone.
enum class Reduction : std::uint8_t { none, mean, sum, batchmean };

/// The options of `cross_entropy`.
struct CrossEntropyOptions {
  Tensor weight{};  ///< (C). It gets no gradient.
  std::int64_t ignore_index = -100;
  /// With labels, the mean divides by the sum of the weights of those that are not ignored; NaN if there are none.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// The loss of logits (N, C, ...) or (C) against int64 labels (N, ...) or (), or against probabilities of the logits'
/// shape.
[[nodiscard]] Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

/// The options of `nll_loss`.
struct NllLossOptions {
  Tensor weight{};
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// `cross_entropy` with labels, for an input that is already log-probabilities.
[[nodiscard]] Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

/// The options of `mse_loss` and `l1_loss`.
struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// The squared difference. Here and below, `target` has the shape of `input`.
[[nodiscard]] Tensor mse_loss(const Tensor& input, const Tensor& target, LossOptions options = {});

/// The absolute difference.
[[nodiscard]] Tensor l1_loss(const Tensor& input, const Tensor& target, LossOptions options = {});

/// The options of `huber_loss`.
struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// Half the squared difference up to `delta`, and from there a line of slope `delta`.
[[nodiscard]] Tensor huber_loss(const Tensor& input, const Tensor& target, HuberLossOptions options = {});

/// The options of `smooth_l1_loss`.
struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

/// `huber_loss` with `beta` for `delta`, over `beta`; `l1_loss` if that is 0.
[[nodiscard]] Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options = {});

/// The options of `binary_cross_entropy`.
struct BinaryCrossEntropyOptions {
  Tensor weight{};  ///< Broadcast to the input's shape.
  Reduction reduction = Reduction::mean;
};

/// The loss of probabilities, with each logarithm held above -100. An input outside [0, 1] gives NaN.
[[nodiscard]] Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                                          const BinaryCrossEntropyOptions& options = {});

/// The options of `binary_cross_entropy_with_logits`.
struct BinaryCrossEntropyWithLogitsOptions {
  Tensor weight{};
  Reduction reduction = Reduction::mean;
  Tensor pos_weight{};  ///< Of the positive term. Broadcast, like `weight`.
};

/// `binary_cross_entropy` of the sigmoid of `input`, exact for logits of any size.
[[nodiscard]] Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                                      const BinaryCrossEntropyWithLogitsOptions& options = {});

/// The options of `kl_div`.
struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< `batchmean` gives the divergence of a batch of distributions.
  bool log_target = false;
};

/// target * (log(target) - input), for log-probabilities `input`; 0 where the target is 0.
[[nodiscard]] Tensor kl_div(const Tensor& input, const Tensor& target, KlDivOptions options = {});

/// The options of `ctc_loss`.
struct CtcLossOptions {
  std::int64_t blank = 0;
  Reduction reduction = Reduction::mean;  ///< The mean is of each loss over its target's length.
  bool zero_infinity = false;             ///< Whether a target that cannot be aligned has no loss and no gradient.

  friend bool operator==(const CtcLossOptions&, const CtcLossOptions&) = default;
};

/// Connectionist temporal classification of `log_probs` (T, N, C) or (T, C). `targets` are (N, S), or end to end in one
/// dimension; the lengths are (N) or (). All three are int64 or int32, on the device of `log_probs` or on the CPU.
/// As in PyTorch, the gradient is right only if `log_probs` came from a log-softmax.
[[nodiscard]] Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                              const Tensor& target_lengths, CtcLossOptions options = {});

}  // namespace autograd
