// The table's rows are dealt out by the low bits of their index, and its columns in strips. One warp owns each such
// share: it reads all the indices, and adds the slices that are its own in order. So there is no sort and no atomic.
// With several tables, each has warps of its own, which read only its indices.
#include <bit>

#include "device.cuh"
#include "kernels/embedding.hpp"

namespace kernels {
namespace {

constexpr int warps = 4;
/// The loads that a warp has in flight, of indices or of slices.
constexpr int ids_at_once = 8;

/// Adds slices to one strip of the table. A run of one index, as a frequent token gives, stays in registers.
template <class T, int Width>
struct Strip {
  const EmbeddingBackward& args;
  std::int64_t column;
  std::int64_t row = -1;
  Pack<T, Width> sum{};

  __device__ __forceinline__ T* place() const {
    return static_cast<T*>(args.table) + (((blockIdx.z * args.length) + row) * args.size) + column;
  }

  __device__ __forceinline__ void put_back() const {
    if (row >= 0) store(place(), sum);
  }

  __device__ __forceinline__ void add(const std::int64_t* positions, int count) {
    if (column >= args.size) return;
    for (int first = 0; first < count; first += ids_at_once) {
      Pack<T, Width> slices[ids_at_once];
      std::int64_t rows[ids_at_once];
#pragma unroll
      for (int k = 0; k < ids_at_once; ++k) {
        const std::int64_t position = positions[min(first + k, count - 1)];
        slices[k] = load<T, Width>(static_cast<const T*>(args.slices) + (position * args.size) + column);
        rows[k] = args.indices[position];
      }
#pragma unroll
      for (int k = 0; k < ids_at_once; ++k) {
        if (first + k >= count) break;
        if (rows[k] != row) {
          put_back();
          row = rows[k];
          sum = load<T, Width>(place());
        }
#pragma unroll
        for (int i = 0; i < Width; ++i) sum.lanes[i] += slices[k].lanes[i];
      }
    }
  }
};

template <class T, int Width>
__global__ void __launch_bounds__(warps* warp_size) embedding_backward(const __grid_constant__ EmbeddingBackward args) {
  __shared__ std::int64_t lists[warps][(ids_at_once + 1) * warp_size];
  std::int64_t* const waiting = lists[threadIdx.y];
  const unsigned lane = threadIdx.x;
  const std::int64_t owner = (blockIdx.y * warps) + threadIdx.y;
  const std::int64_t low_bits = (gridDim.y * warps) - 1;

  Strip<T, Width> strip{args, ((std::int64_t{blockIdx.x} * warp_size) + lane) * Width};
  int count = 0;
  const std::int64_t end = args.count * (blockIdx.z + 1) / args.parts;
  for (std::int64_t first = args.count * blockIdx.z / args.parts; first < end; first += ids_at_once * warp_size) {
    std::int64_t indices[ids_at_once];
#pragma unroll
    for (int k = 0; k < ids_at_once; ++k) {
      const std::int64_t position = first + (k * warp_size) + lane;
      indices[k] = position < end ? args.indices[position] : -1;
    }
#pragma unroll
    for (int k = 0; k < ids_at_once; ++k) {
      const bool owned = (indices[k] & low_bits) == owner && args.counts(indices[k]);
      const unsigned found = __ballot_sync(~0U, owned);
      if (owned) waiting[count + __popc(found & ((1U << lane) - 1))] = first + (k * warp_size) + lane;
      count += __popc(found);
    }
    if (count < warp_size && first + (ids_at_once * warp_size) < end) continue;
    __syncwarp();
    strip.add(waiting, count);
    __syncwarp();
    count = 0;
  }
  strip.put_back();
}

template <class T, int Width>
void start_strips(const EmbeddingBackward& args, const Queue& queue) {
  // More owners share the additions out better, but each must read every index.
  constexpr std::int64_t wanted_warps = 4096;
  const std::int64_t strips = ceil_div(args.size, warp_size * Width);
  const auto owners =
      std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(wanted_warps / strips / args.parts, warps, 1024));
  start("embedding gradient", embedding_backward<T, Width>, dim3(strips, owners / warps, args.parts),
        dim3{warp_size, warps}, queue, args);
}

}  // namespace

void launch(const EmbeddingBackward& args, const Queue& queue) {
  if (args.size == 0) return;
  if (args.type == Type::float64) return start_strips<double, 1>(args, queue);
  args.size % 4 == 0 ? start_strips<float, 4>(args, queue) : start_strips<float, 1>(args, queue);
}

}  // namespace kernels
