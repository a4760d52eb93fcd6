#pragma once

#include <array>
#include <optional>

#include "autograd/modes.hpp"
#include "autograd/tensor.hpp"

namespace autograd::detail {

/// The calling thread's modes.
struct Modes {
  bool grad_enabled = true;
  std::array<std::optional<DType>, 2> autocast_types{};

  std::optional<DType>& autocast(Device device) { return autocast_types[device.is_cuda() ? 1 : 0]; }

  friend bool operator==(const Modes&, const Modes&) = default;
};

Modes& modes() noexcept;

/// `tensor` in the half type if autocast is on for its device. An undefined tensor stays so.
Tensor autocast(const Tensor& tensor);

}  // namespace autograd::detail
