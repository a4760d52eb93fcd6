#pragma once

#include <cudnnxx/operations/rnn_descriptor.hpp>

namespace cudnnxx {

/// Only an LSTM has `cx` and `cy`. In every pass, a state or a state's gradient that is read counts as zeros if it is
/// left out; one that is written is then skipped.
template <class T, RnnCell Cell>
struct RnnInferenceOperands {
  In<T> x;
  std::optional<In<T>> hx;
  OperandIf<Cell == RnnCell::lstm, std::optional<In<T>>> cx;
  In<T> weights;
  Out<T> y;
  std::optional<Out<T>> hy;
  OperandIf<Cell == RnnCell::lstm, std::optional<Out<T>>> cy;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 7> erased() const {
    using detail::memory_of;
    return {x, memory_of(hx), memory_of(cx), weights, y, memory_of(hy), memory_of(cy)};
  }
};

/// Those of inference, and what training keeps and draws.
template <class T, RnnCell Cell>
struct RnnTrainingOperands {
  In<T> x;
  std::optional<In<T>> hx;
  OperandIf<Cell == RnnCell::lstm, std::optional<In<T>>> cx;
  In<T> weights;
  Out<T> y;
  std::optional<Out<T>> hy;
  OperandIf<Cell == RnnCell::lstm, std::optional<Out<T>>> cy;
  /// What the backward pass needs: `reserve_size()` bytes.
  Out<std::byte> reserve;
  /// From `make_dropout_state`. A run with dropout throws `InvalidArgument` without it.
  std::optional<Out<std::byte>> dropout_state;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 9> erased() const {
    using detail::memory_of;
    return {x,       memory_of(hx),           memory_of(cx), weights, y, memory_of(hy), memory_of(cy),
            reserve, memory_of(dropout_state)};
  }
};

/// The first five are those of the training run.
template <class T, RnnCell Cell>
struct RnnBackwardOperands {
  In<T> x;
  std::optional<In<T>> hx;
  OperandIf<Cell == RnnCell::lstm, std::optional<In<T>>> cx;
  In<T> weights;
  In<T> y;
  In<T> dy;
  std::optional<In<T>> dhy;
  OperandIf<Cell == RnnCell::lstm, std::optional<In<T>>> dcy;
  Out<T> dx;
  std::optional<Out<T>> dhx;
  OperandIf<Cell == RnnCell::lstm, std::optional<Out<T>>> dcx;
  std::optional<Out<T>> dweights;
  /// As the training run left it. This pass uses it up, so a second one needs a copy.
  Out<std::byte> reserve;
  /// Needed if training needed it, but not advanced.
  std::optional<In<std::byte>> dropout_state;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 14> erased() const {
    using detail::memory_of;
    return {x,
            memory_of(hx),
            memory_of(cx),
            weights,
            y,
            dy,
            memory_of(dhy),
            memory_of(dcy),
            dx,
            memory_of(dhx),
            memory_of(dcx),
            memory_of(dweights),
            reserve,
            memory_of(dropout_state)};
  }
};

/// What the backward pass does with `dweights`.
enum class WeightGradient { overwrite, accumulate };

/// Without dropout, and keeping nothing for a backward pass. In every pass, float uses TF32 only if the policy allows.
template <class T, RnnCell Cell>
[[nodiscard]] PlanFor<RnnInferenceOperands<T, Cell>> plan_inference(HandleView handle,
                                                                    const RnnDescriptor<T, Cell>& rnn,
                                                                    const Policy& policy = {},
                                                                    Location where = Location::current()) {
  return detail::at(where,
                    [&] { return detail::Access::erased(rnn).plan(handle, detail::RnnPass::inference, policy); });
}

/// With dropout, and filling the reserve.
template <class T, RnnCell Cell>
[[nodiscard]] PlanFor<RnnTrainingOperands<T, Cell>> plan_training(HandleView handle, const RnnDescriptor<T, Cell>& rnn,
                                                                  const Policy& policy = {},
                                                                  Location where = Location::current()) {
  return detail::at(where, [&] { return detail::Access::erased(rnn).plan(handle, detail::RnnPass::training, policy); });
}

/// The gradients of the inputs and then of the weights: cuDNN needs them in that order, so they are one plan.
template <class T, RnnCell Cell>
[[nodiscard]] PlanFor<RnnBackwardOperands<T, Cell>> plan_backward(HandleView handle, const RnnDescriptor<T, Cell>& rnn,
                                                                  const Policy& policy = {},
                                                                  WeightGradient weights = WeightGradient::overwrite,
                                                                  Location where = Location::current()) {
  using enum detail::RnnPass;
  return detail::at(where, [&] {
    return detail::Access::erased(rnn).plan(
        handle, weights == WeightGradient::accumulate ? accumulating_backward : backward, policy);
  });
}

}  // namespace cudnnxx
