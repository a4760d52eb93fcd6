#pragma once

#include "autograd/functional/loss.hpp"
#include "core/op.hpp"

namespace autograd::detail {

/// Inputs, all packed: log-probabilities (T, N, C) in float32 or float64; and in int64, targets (N, S) or (total),
/// input lengths (N) and target lengths (N).
/// Outputs: losses (N), infinite where no alignment fits; and the lattice of alphas.
struct Ctc final : Op {
  explicit Ctc(CtcLossOptions settings) : options(settings) {}
  CtcLossOptions options;

  bool operator==(const Ctc&) const = default;
  [[nodiscard]] std::string_view name() const override { return "ctc_loss"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Inputs: those of `Ctc`; its outputs; and the packed gradient of the losses.
/// Outputs: the gradient of the log-probabilities; and a lattice as scratch.
struct CtcBackward final : Op {
  explicit CtcBackward(CtcLossOptions settings) : options(settings) {}
  CtcLossOptions options;

  bool operator==(const CtcBackward&) const = default;
  [[nodiscard]] std::string_view name() const override { return "ctc_loss_backward"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

}  // namespace autograd::detail
