#pragma once

#include <cudnnxx/device.hpp>

namespace cudnnxx::detail {

/// For destructors, where `DeviceGuard` will not do since it can throw: calls `release` with `device` current. At exit
/// the CUDA runtime may be gone already. Then there is nothing left to release, and cuDNN can crash if it tries.
template <class Release>
void release_on(Device device, const Release& release) noexcept {
  int current = 0;
  if (cudaGetDevice(&current) != cudaSuccess) return;
  if (device.index() != current) cudaSetDevice(device.index());
  release();
  if (device.index() != current) cudaSetDevice(current);
}

}  // namespace cudnnxx::detail
