#pragma once

#include "cpu/cpu.hpp"
#include "gpu/gpu.hpp"

namespace autograd::detail {

/// Runs one kernel, given as its struct of arguments, on `device`.
template <class Call>
void launch(Device device, const Call& call) {
  if (device.is_cpu()) return cpu::run(call);
  if constexpr (gpu::is_built) gpu::run(device, call);
}

}  // namespace autograd::detail
