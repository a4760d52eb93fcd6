#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "autograd/dtype.hpp"

namespace autograd::detail {

/// A stack of recurrent layers over nonempty (steps, batch, features) sequences.
struct Recurrence {
  enum class Cell : std::uint8_t { lstm, gru };

  Cell cell{};
  std::int64_t steps = 0;
  std::int64_t batch = 0;
  std::int64_t features = 0;
  std::int64_t hidden = 0;
  std::int64_t layers = 0;
  std::int64_t directions = 1;
  bool bias = true;

  /// h, and for an LSTM c.
  [[nodiscard]] std::size_t states() const { return cell == Cell::lstm ? 2 : 1; }
  /// Of one direction of one layer: weight_ih, weight_hh, and perhaps bias_ih and bias_hh.
  [[nodiscard]] std::size_t weights_each() const { return bias ? 4 : 2; }
  friend auto operator<=>(const Recurrence&, const Recurrence&) = default;
};

/// One pass of a `Recurrence` over packed arrays, which only a GPU runs.
struct RecurrentCall {
  enum class Pass : std::uint8_t { inference, training, backward };

  struct Problem {
    Pass pass{};
    DType dtype{};
    Recurrence recurrence{};

    friend auto operator<=>(const Problem&, const Problem&) = default;
  };

  /// What cuDNN decides.
  struct Plan {
    bool supported = false;
    std::int64_t weights = 0;           ///< The elements of the one buffer that holds them all.
    std::vector<std::int64_t> offsets;  ///< Of each weight in it, in PyTorch's order.
    std::int64_t reserve = 0;  ///< The bytes that training leaves for the backward pass, which overwrites them.

    friend bool operator==(const Plan&, const Plan&) = default;
  };

  /// The arrays of a forward pass, or their gradients. The `c` ones are an LSTM's.
  struct Arrays {
    void* x = nullptr;
    void* weights = nullptr;  ///< Its gradient is optional.
    void* hx = nullptr;
    void* cx = nullptr;
    void* y = nullptr;
    void* hy = nullptr;
    void* cy = nullptr;
  };

  Problem problem{};
  /// If set, nothing runs: the pass is only planned, and this is filled in.
  Plan* plan = nullptr;
  Arrays values{};
  Arrays grads{};
  void* reserve = nullptr;
};

}  // namespace autograd::detail
