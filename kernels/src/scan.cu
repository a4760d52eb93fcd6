#include "kernels/scan.hpp"
#include "lines.cuh"

namespace kernels {
namespace {

constexpr int per_thread = 8;

/// Each thread sums a few neighbours, the block scans those sums, and a carry joins one stretch to the next.
template <class T>
__global__ void __launch_bounds__(block_size) scan(const __grid_constant__ Scan args) {
  __shared__ T totals[block_size];
  T* const first_total = &totals[place_in_block() - (threadIdx.y * blockDim.x)];
  const auto total_of = [&](unsigned y) -> T& { return first_total[y * blockDim.x]; };
  const Lines lines{args.outer, args.inner};

  for (std::int64_t tile = blockIdx.x; tile < lines.tiles(blockDim); tile += gridDim.x) {
    const Line line{lines, tile};
    const auto at = [&](std::int64_t i) { return (((line.outer * args.length) + i) * args.inner) + line.inner; };
    T carry = 0;
    for (std::int64_t stretch = 0; stretch < args.length; stretch += blockDim.y * per_thread) {
      const std::int64_t first = stretch + (threadIdx.y * per_thread);
      T sums[per_thread];
      T total = 0;
#pragma unroll
      for (int j = 0; j < per_thread; ++j) {
        if (line.exists && first + j < args.length) total += static_cast<const T*>(args.input)[at(first + j)];
        sums[j] = total;
      }

      total_of(threadIdx.y) = total;
      __syncthreads();
      for (unsigned distance = 1; distance < blockDim.y; distance *= 2) {
        if (threadIdx.y >= distance) total += total_of(threadIdx.y - distance);
        __syncthreads();
        total_of(threadIdx.y) = total;
        __syncthreads();
      }
      const T before = threadIdx.y == 0 ? carry : carry + total_of(threadIdx.y - 1);
      carry += total_of(blockDim.y - 1);
      __syncthreads();

#pragma unroll
      for (int j = 0; j < per_thread; ++j) {
        if (line.exists && first + j < args.length) static_cast<T*>(args.output)[at(first + j)] = before + sums[j];
      }
    }
  }
}

}  // namespace

void launch(const Scan& args, const Queue& queue) {
  const Lines lines{args.outer, args.inner};
  const dim3 block = lines.block(ceil_div(args.length, per_thread));
  const auto kernel = args.type == Type::int64     ? scan<std::int64_t>
                      : args.type == Type::float64 ? scan<double>
                                                   : scan<float>;
  start("cumsum", kernel, blocks_for(lines.tiles(block), 1), block, queue, args);
}

}  // namespace kernels
