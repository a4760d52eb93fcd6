#pragma once

#include <array>
#include <optional>
#include <utility>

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

/// Gives a variable another value for as long as it lasts.
template <class T>
class [[nodiscard]] Override {
 public:
  Override(T& variable, T value) noexcept : variable_(variable), previous_(std::exchange(variable, value)) {}
  ~Override() { variable_ = previous_; }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T previous_;
};

/// Does that for the thread's modes.
struct [[nodiscard]] ModesGuard : Override<Modes> {
  explicit ModesGuard(const Modes& replacement) noexcept : Override(modes(), replacement) {}
};

/// The result type of an op such as exp or sum, which PyTorch's autocast widens to float32 on a GPU.
DType widened_by_autocast(DType dtype, Device device);

/// The type that `autocast` would give `tensor`.
DType autocast_type(const Tensor& tensor);

/// `tensor` in the half type if autocast is on for its device. An undefined tensor stays so.
Tensor autocast(const Tensor& tensor);

}  // namespace autograd::detail
