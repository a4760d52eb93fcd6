// How a block covers a packed (outer, length, inner) array that is worked on along its middle dimension: its x runs
// along `inner`, its y along `length` and its z along `outer`. The grid's x deals out such tiles.
#pragma once

#include <bit>

#include "device.cuh"

namespace kernels {

struct Lines {
  std::int64_t outer;
  std::int64_t inner;

  /// A block with up to `along` threads on each line, that reaches over at least `across` lines if it can.
  [[nodiscard]] dim3 block(std::int64_t along, unsigned across = warp_size) const {
    constexpr unsigned deepest = 64;
    const auto lanes = [](std::int64_t wanted, unsigned limit) {
      return std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(wanted, 1, limit)));
    };
    const unsigned y = lanes(along, block_size / lanes(inner, across));
    const unsigned x = lanes(inner, block_size / y);
    return {x, y, lanes(outer, std::min(deepest, block_size / (x * y)))};
  }

  [[nodiscard]] __host__ __device__ std::int64_t tiles(dim3 block) const {
    return ceil_div(inner, block.x) * ceil_div(outer, block.z);
  }
};

/// The line on which a thread works in one tile.
struct Line {
  __device__ Line(const Lines& lines, std::int64_t tile) {
    const std::int64_t across = ceil_div(lines.inner, blockDim.x);
    outer = (tile / across * blockDim.z) + threadIdx.z;
    inner = (tile % across * blockDim.x) + threadIdx.x;
    exists = outer < lines.outer && inner < lines.inner;
  }

  std::int64_t outer;
  std::int64_t inner;
  bool exists;
};

/// The thread's number in its block. The next thread on its line is `blockDim.x` further.
__device__ inline unsigned place_in_block() {
  return (((threadIdx.z * blockDim.y) + threadIdx.y) * blockDim.x) + threadIdx.x;
}

}  // namespace kernels
