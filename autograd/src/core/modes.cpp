#include "core/modes.hpp"

#include <utility>

#include "base/check.hpp"
#include "base/layout.hpp"
#include "device/gpu.hpp"

namespace autograd {

detail::Modes& detail::modes() noexcept {
  thread_local Modes current;
  return current;
}

DType detail::autocast_type(const Tensor& tensor) {
  const bool eligible = is_floating_point(tensor.dtype()) && tensor.dtype() != float64;
  return eligible ? modes().autocast(tensor.device()).value_or(tensor.dtype()) : tensor.dtype();
}

Tensor detail::autocast(const Tensor& tensor) { return tensor.defined() ? tensor.to(autocast_type(tensor)) : tensor; }

DType detail::widened_by_autocast(DType dtype, Device device) {
  return is_half(dtype) && device.is_cuda() && modes().autocast(device) ? float32 : dtype;
}

bool is_grad_enabled() noexcept { return detail::modes().grad_enabled; }

EnableGradGuard::EnableGradGuard(bool enabled) noexcept
    : previous_(std::exchange(detail::modes().grad_enabled, enabled)) {}
EnableGradGuard::~EnableGradGuard() { detail::modes().grad_enabled = previous_; }

bool is_anomaly_enabled() noexcept { return detail::modes().detect_anomaly; }

DetectAnomalyGuard::DetectAnomalyGuard(bool enabled) noexcept
    : previous_(std::exchange(detail::modes().detect_anomaly, enabled)) {}
DetectAnomalyGuard::~DetectAnomalyGuard() { detail::modes().detect_anomaly = previous_; }

AutocastGuard::AutocastGuard(Device device, AutocastOptions options)
    : device_(device), previous_(detail::modes().autocast(device)), was_fp8_(detail::modes().float8(device)) {
  const DType dtype = options.dtype.value_or(previous_.value_or(device.is_cuda() ? float16 : bfloat16));
  detail::require(!options.enabled || detail::is_half(dtype), "autocast", "expected float16 or bfloat16, got {}",
                  dtype);
  const bool is_fp8 = options.enabled && options.fp8;
  if (is_fp8 && device.is_cuda() && detail::gpu::capability(device) < 89)
    detail::fail<Error>("autocast", "FP8 needs a GPU of Ada, Hopper or later, but {} is {}", device,
                        cuda::get_device_name(device));
  detail::modes().float8(device) = is_fp8;
  detail::modes().autocast(device) = options.enabled ? std::optional{dtype} : std::nullopt;
}

AutocastGuard::~AutocastGuard() {
  detail::modes().autocast(device_) = previous_;
  detail::modes().float8(device_) = was_fp8_;
}

}  // namespace autograd
