#pragma once

#include <cstdint>
#include <span>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// The settings of stochastic gradient descent that stay fixed while a CUDA graph is replayed.
struct SgdRule {
  double weight_decay = 0;
  double dampening = 0;
  bool nesterov = false;
  bool has_momentum = false;

  /// Updates one weight and its velocity, as torch.optim.SGD does.
  template <class T>
  KERNELS_PORTABLE void update(T& weight, T gradient, T& velocity, T lr, T momentum) const {
    if (weight_decay != 0) gradient += static_cast<T>(weight_decay) * weight;
    if (has_momentum) {
      velocity = (momentum * velocity) + (static_cast<T>(1 - dampening) * gradient);
      gradient = nesterov ? gradient + (momentum * velocity) : velocity;
    }
    weight -= lr * gradient;
  }
};

/// One step for many tensors of one real type, 64 to a launch.
struct Sgd {
  /// Three packed arrays in the same order. `velocity` is null without momentum.
  struct Slot {
    void* weight = nullptr;
    const void* gradient = nullptr;
    void* velocity = nullptr;
    std::int64_t count = 0;
  };

  SgdRule rule{};
  Type type{};
  const double* lr = nullptr;        ///< Beside the weights in memory, so that a replayed graph sees a new value.
  const double* momentum = nullptr;  ///< Likewise.
  std::span<const Slot> slots{};     ///< In host memory.
};

void launch(const Sgd& args, const Queue& queue);

}  // namespace kernels
