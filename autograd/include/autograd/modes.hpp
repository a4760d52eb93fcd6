// Modes belong to a thread, and last as long as the guard that sets them.
#pragma once

#include <optional>

#include "autograd/device.hpp"
#include "autograd/dtype.hpp"

namespace autograd {

/// Whether operations are being recorded for `backward`.
[[nodiscard]] bool is_grad_enabled() noexcept;

/// Stops recording operations for `backward`, as torch.no_grad does.
class [[nodiscard]] NoGradGuard {
 public:
  NoGradGuard() noexcept;
  ~NoGradGuard();
  NoGradGuard(const NoGradGuard&) = delete;
  NoGradGuard& operator=(const NoGradGuard&) = delete;

 private:
  bool previous_;
};

struct AutocastOptions {
  std::optional<DType> dtype{};  ///< float16 or bfloat16; by default float16 for GPUs and bfloat16 for the CPU.
  bool enabled = true;
};

/// Mixed precision for devices of the same kind as `device`, as torch.autocast does: convolutions and matrix products
/// run in the half type and losses in float32, while weights and their gradients stay as they are. float64 is left
/// alone.
class [[nodiscard]] AutocastGuard {
 public:
  explicit AutocastGuard(Device device, AutocastOptions options = {});
  ~AutocastGuard();
  AutocastGuard(const AutocastGuard&) = delete;
  AutocastGuard& operator=(const AutocastGuard&) = delete;

 private:
  Device device_;
  std::optional<DType> previous_;
};

}  // namespace autograd
