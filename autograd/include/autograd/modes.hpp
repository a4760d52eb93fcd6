/// @file
/// Modes belong to a thread, and last as long as the guard that sets them.
#pragma once

#include <memory>
#include <optional>

#include "autograd/device.hpp"
#include "autograd/dtype.hpp"

namespace autograd {

/// Whether operations are being recorded for `backward`.
[[nodiscard]] bool is_grad_enabled() noexcept;

/// Turns recording on or off, as torch.enable_grad and torch.set_grad_enabled do.
class [[nodiscard]] EnableGradGuard {
 public:
  explicit EnableGradGuard(bool enabled = true) noexcept;
  ~EnableGradGuard();
  EnableGradGuard(const EnableGradGuard&) = delete;
  EnableGradGuard& operator=(const EnableGradGuard&) = delete;

 private:
  bool previous_;
};

/// Stops recording operations for `backward`, as torch.no_grad does.
struct [[nodiscard]] NoGradGuard : EnableGradGuard {
  NoGradGuard() noexcept : EnableGradGuard(false) {}
};

/// As PyTorch's "meta" device: what is made meanwhile has a shape and a type, but no memory and no values, and draws no
/// random numbers. A module that is built so is then filled by `load_state_dict` with `assign`. Until then, using it
/// throws Error.
class [[nodiscard]] MetaGuard {
 public:
  MetaGuard();
  ~MetaGuard();
  MetaGuard(const MetaGuard&) = delete;
  MetaGuard& operator=(const MetaGuard&) = delete;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether a DetectAnomalyGuard is on.
[[nodiscard]] bool is_anomaly_enabled() noexcept;

/// Throws Error from the first operation, forward or backward, that makes a NaN out of values that had none, and names
/// it. It reads every result on the host, so it is slow.
class [[nodiscard]] DetectAnomalyGuard {
 public:
  explicit DetectAnomalyGuard(bool enabled = true) noexcept;
  ~DetectAnomalyGuard();
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;

 private:
  bool previous_;
};

/// The options of AutocastGuard.
struct AutocastOptions {
  std::optional<DType> dtype{};  ///< float16 or bfloat16; by default float16 for GPUs and bfloat16 for the CPU.
  bool enabled = true;
  /// Whether linear layers multiply in FP8, in both passes, if their rows and both sizes are multiples of 16. A GPU
  /// older than Ada makes the guard throw Error.
  bool fp8 = false;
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
  bool was_fp8_;
};

}  // namespace autograd
