// What the kernels share: launches, grid-stride loops and error reports.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"
#include "packs.cuh"

namespace kernels {

constexpr int block_size = 256;

/// The blocks for a grid-stride loop over `items`.
inline unsigned blocks_for(std::int64_t items, std::int64_t per_block = block_size) {
  return static_cast<unsigned>(std::min<std::int64_t>(ceil_div(items, per_block), 1 << 22));
}

__device__ inline std::int64_t first_item() { return (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x; }
__device__ inline std::int64_t item_step() { return std::int64_t{gridDim.x} * blockDim.x; }

inline void check_launch(const char* name, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw LaunchError(std::string("the ") + name + " kernel did not launch: " + cudaGetErrorString(status));
}

/// `launch` lets a kernel that calls `follow` be launched while the one before it ends.
enum class Overlap : std::uint8_t { none, launch };

/// Launches `kernel`, or nothing if the grid is empty.
template <Overlap Early = Overlap::none, class... Parameters, class... Arguments>
void start(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block, const Queue& queue,
           const Arguments&... arguments) {
  if (grid.x == 0) return;
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  cudaFuncAttributes built{};
  if (Early == Overlap::launch) check_launch(name, cudaFuncGetAttributes(&built, kernel));
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, block, 0, queue.stream, &early, built.ptxVersion >= 90 ? 1U : 0U};
  check_launch(name, cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// The elements of `T` in the widest load.
template <class T>
constexpr int widest = 16 / sizeof(T);

inline bool is_aligned(const void* pointer, std::int64_t bytes = 16) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

/// Records an index out of range, unless an earlier one is still unread.
__device__ inline void report(IndexFault* fault, IndexFault::Source source, std::int64_t value, std::int64_t bound) {
  if (atomicCAS(&fault->source, IndexFault::none, source) != IndexFault::none) return;
  fault->value = value;
  fault->bound = bound;
}

}  // namespace kernels
