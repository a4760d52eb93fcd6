// The kernel is our own. cuDNN's takes only a blank of 0, cannot check its labels, and gives a loss of 0 for a target
// that is empty or does not fit.

#include <cmath>

#include "autograd/functional/loss.hpp"
#include "autograd/math.hpp"
#include "core/op.hpp"
#include "device/launch.hpp"
#include "kernels/ctc.hpp"
#include "ops/loss/loss.hpp"

namespace autograd {
namespace detail {
namespace {

/// The problem's sizes, with no pointers.
kernels::Transcription sizes_of(TensorSpan inputs) {
  return {.type = kernel_type(inputs[0].dtype()),
          .frames = inputs[0].size(0),
          .batch = inputs[0].size(1),
          .classes = inputs[0].size(2),
          .targets_length = inputs[1].size(-1),
          .padded = inputs[1].dim() == 2};
}

kernels::Transcription transcription(TensorSpan inputs, std::int64_t blank) {
  kernels::Transcription problem = sizes_of(inputs);
  problem.log_probs = data_of(inputs[0]);
  problem.targets = data_of<std::int64_t>(inputs[1]);
  problem.input_lengths = data_of<std::int64_t>(inputs[2]);
  problem.target_lengths = data_of<std::int64_t>(inputs[3]);
  problem.blank = blank;
  return problem;
}

Result lattice(TensorSpan inputs) {
  const kernels::Transcription problem = sizes_of(inputs);
  return Result::auxiliary(
      dense({problem.batch, problem.frames, problem.states()}, inputs[0].dtype(), inputs[0].device()));
}

/// Inputs: those of `Ctc`; its outputs; and the packed gradient of the losses.
/// Outputs: the gradient of the log-probabilities; and a lattice as scratch.
struct CtcBackward final : Op {
  explicit CtcBackward(CtcLossOptions settings) : options(settings) {}
  CtcLossOptions options;

  bool operator==(const CtcBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "ctc_loss_backward"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense(inputs[0].shape(), inputs[0].dtype(), inputs[0].device())}, lattice(inputs)};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(),
           kernels::CtcBackward{transcription(inputs, options.blank), options.zero_infinity, data_of(inputs[4]),
                                data_of(inputs[5]), data_of(inputs[6]), data_of(outputs[1]), data_of(outputs[0])});
  }
};

/// Inputs, all packed: log-probabilities (T, N, C) in float32 or float64; and in int64, targets (N, S) or (total),
/// input lengths (N) and target lengths (N).
/// Outputs: losses (N), infinite where no alignment fits; and the lattice of alphas.
struct Ctc final : Op {
  explicit Ctc(CtcLossOptions settings) : options(settings) {}
  CtcLossOptions options;

  bool operator==(const Ctc&) const = default;
  [[nodiscard]] std::string_view name() const override { return "ctc_loss"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense({inputs[0].size(1)}, inputs[0].dtype(), inputs[0].device())}, lattice(inputs)};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(inputs[0].device(),
           kernels::Ctc{transcription(inputs, options.blank), data_of(outputs[0]), data_of(outputs[1])});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    return {inputs[0], inputs[1], inputs[2], inputs[3], outputs[0], outputs[1]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    Tensors inputs{context.saved.begin(), context.saved.end()};
    inputs.push_back(context.grad().contiguous());
    return {apply_one(CtcBackward{options}, inputs)};
  }
};

}  // namespace
}  // namespace detail

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, CtcLossOptions options) {
  using detail::require;
  constexpr std::string_view op = "ctc_loss";
  require((log_probs.dim() == 2 || log_probs.dim() == 3) && is_floating_point(log_probs.dtype()), op,
          "expected floating-point log_probs (T, N, C) or (T, C), got {} {}", log_probs.dtype(), log_probs.shape());
  const bool is_batch = log_probs.dim() == 3;
  const Tensor frames = is_batch ? log_probs : log_probs.unsqueeze(1);
  const std::int64_t batch = frames.size(1);
  require(options.blank >= 0 && options.blank < frames.size(2), op, "expected a blank in [0, {}), got {}",
          frames.size(2), options.blank);
  require(targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == batch), op,
          "expected targets ({}, S) or end to end in one dimension, got {}", batch, targets.shape());

  const auto integers = [&](std::string_view name, const Tensor& tensor) {
    require(tensor.dtype() == int64 || tensor.dtype() == int32, op, "expected int64 or int32 {}, got {}", name,
            tensor.dtype());
    return (tensor.device().is_cpu() ? tensor.to(log_probs.device()) : tensor).to(int64).contiguous();
  };
  const auto lengths = [&](std::string_view name, const Tensor& tensor) {
    require(tensor.dim() <= 1 && tensor.numel() == batch, op, "expected {} for each of {} samples, got {}", name, batch,
            tensor.shape());
    return integers(name, tensor).view({batch});
  };
  const detail::Tensors inputs{frames.to(detail::compute_type(frames.dtype())).contiguous(),
                               integers("targets", targets), lengths("input_lengths", input_lengths),
                               lengths("target_lengths", target_lengths)};

  Tensor losses = detail::apply_one(detail::Ctc{options}, inputs);
  if (options.zero_infinity) losses = where(losses == HUGE_VAL, 0, losses);
  if (options.reduction == Reduction::mean) losses = losses / inputs[3].clamp({.min = 1});
  return detail::reduce_loss(op, is_batch ? losses : losses.squeeze(0), options.reduction, log_probs.dtype());
}

}  // namespace autograd
