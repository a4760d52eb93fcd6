#pragma once

#include "core/op.hpp"
#include "device/recurrent_call.hpp"

namespace autograd::detail {

/// (packed x, hx and [cx], each weight) -> (y, hy, [cy], the weights in cuDNN's one buffer, [reserve]), on a GPU.
struct Recurrent final : Op {
  Recurrence recurrence{};
  RecurrentCall::Plan plan{};
  bool training = false;

  bool operator==(const Recurrent&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return recurrence.cell == Recurrence::Cell::lstm ? "lstm" : "gru";
  }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& needs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Packed (x, hx, [cx], y, weight buffer, reserve, dy, dhy, [dcy]) -> (dx, dhx, [dcx], scratch, [the buffer's
/// gradient])
struct RecurrentBackward final : Op {
  Recurrence recurrence{};
  bool needs_weights = false;

  bool operator==(const RecurrentBackward&) const = default;
  [[nodiscard]] std::string_view name() const override {
    return recurrence.cell == Recurrence::Cell::lstm ? "lstm_backward" : "gru_backward";
  }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
};

/// (x, hx, [cx], each weight) -> (y, hy, [cy]), through cuDNN where it can be and otherwise from other ops. The tensors
/// are of one type, and have the shapes that `recurrence` gives.
Tensors recur(const Recurrence& recurrence, const Tensors& inputs);

}  // namespace autograd::detail
