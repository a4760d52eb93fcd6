#pragma once

#include "device.cuh"

namespace kernels {

/// How many blocks of `kernel` the current GPU runs at once.
template <class Kernel>
std::int64_t resident_blocks(Kernel kernel, dim3 block) {
  int device = 0;
  int processors = 0;
  int each = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, static_cast<int>(block.x * block.y * block.z), 0);
  return std::max(processors * each, 1);
}

}  // namespace kernels
