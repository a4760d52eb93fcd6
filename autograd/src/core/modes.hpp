#pragma once

#include <array>
#include <optional>

#include "autograd/modes.hpp"
#include "autograd/tensor.hpp"

namespace autograd::detail {

/// The calling thread's modes.
struct Modes {
  bool grad_enabled = true;
  bool detect_anomaly = false;
  std::array<std::optional<DType>, 2> autocast_types{};
  std::array<bool, 2> are_float8{};

  std::optional<DType>& autocast(Device device) { return autocast_types[device.is_cuda() ? 1 : 0]; }
  bool& float8(Device device) { return are_float8[device.is_cuda() ? 1 : 0]; }

  friend bool operator==(const Modes&, const Modes&) = default;
};

Modes& modes() noexcept;

/// Gives the thread other modes for as long as it lasts.
class [[nodiscard]] ModesGuard {
 public:
  explicit ModesGuard(const Modes& replacement) noexcept : previous_(modes()) { modes() = replacement; }
  ~ModesGuard() { modes() = previous_; }
  ModesGuard(const ModesGuard&) = delete;
  ModesGuard& operator=(const ModesGuard&) = delete;

 private:
  Modes previous_;
};

/// The result type of an op such as exp or sum, which PyTorch's autocast widens to float32 on a GPU.
DType widened_by_autocast(DType dtype, Device device);

/// `tensor` in the half type if autocast is on for its device. An undefined tensor stays so.
Tensor autocast(const Tensor& tensor);

}  // namespace autograd::detail
