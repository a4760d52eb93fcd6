#pragma once

#include "device/cpu.hpp"
#include "device/gpu.hpp"

namespace autograd::detail {

/// Runs one kernel, given as its struct of arguments, on `device`.
template <class Call>
void launch(Device device, const Call& call) {
  if (device.is_cpu()) return cpu::run(call);
  if constexpr (gpu::is_built) gpu::run(device, call);
}

/// Offers a fused call to the GPU's library, and says whether that has run it. If not, nothing is launched.
template <class Call>
bool try_library(Device device, Call call) {
  bool served = false;
  call.served = &served;
  if constexpr (gpu::is_built) {
    if (device.is_cuda()) gpu::run(device, call);
  }
  return served;
}

}  // namespace autograd::detail
