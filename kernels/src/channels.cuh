// What the kernels of channel_norm.hpp share. A thread keeps one pack of channels and walks down the rows, so its
// per-channel values stay in registers. The whole grid sweeps memory in one direction: sums go backwards and maps go
// forwards, so that each begins with what the kernel before it left in the L2 cache.
#pragma once

#include "device.cuh"
#include "kernels/channel_norm.hpp"
#include "occupancy.cuh"

namespace kernels::channels {

constexpr int pack = ChannelGrid::pack;
using Floats = Pack<float, pack>;

/// The rows that a thread has in flight.
template <class T>
constexpr int depth = Narrow<T> ? 4 : 2;

/// `Sums` partial sums of each channel of this many blocks fill the queue's scratch memory.
template <int Sums>
constexpr int most_summing_blocks = Queue::scratch_bytes / (Sums * warp_size * sizeof(Floats));
static_assert(ChannelGrid::max_channels <= most_summing_blocks<3> * warp_size * pack, "one row of blocks must fit");

/// Waits for the kernel before this one, whose end this one's launch may overlap.
__device__ inline void follow() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// `start` for a kernel that begins with `follow`.
template <class... Parameters, class... Arguments>
void start_early(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block, const Queue& queue,
                 const Arguments&... arguments) {
  cudaFuncAttributes built{};
  cudaFuncGetAttributes(&built, kernel);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, block, 0, queue.stream, &early, built.ptxVersion >= 90 ? 1U : 0U};
  check_launch(name, cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// The grid and block that fill the GPU once with `kernel`, with at most `most_blocks`.
template <class T, class Kernel>
std::array<dim3, 2> shape_for(Kernel kernel, const ChannelGrid& grid, int most_blocks = 1 << 15) {
  const std::int64_t packs = grid.channels / pack;
  const std::int64_t tiles = ceil_div(packs, warp_size);
  const auto columns = static_cast<unsigned>(ceil_div(packs, tiles));
  const dim3 block{columns, block_size / columns};
  const std::int64_t blocks = std::min<std::int64_t>(resident_blocks(kernel, block), most_blocks);
  const std::int64_t fit = std::max<std::int64_t>(blocks / tiles, 1);
  // Every block makes the same number of turns.
  const std::int64_t stretches = ceil_div(grid.rows, block.y * depth<T>);
  const std::int64_t parts = ceil_div(stretches, ceil_div(stretches, fit));
  return {dim3{static_cast<unsigned>(tiles), static_cast<unsigned>(parts)}, block};
}

/// The first channel of this thread's pack. It may be past the last.
__device__ inline int own_channel() { return static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x) * pack; }

/// Row `row` of a (rows, channels) array of floats, at this thread's channels.
__device__ inline Floats own(const void* array, const ChannelGrid& grid, int row = 0) {
  return load<float, pack>(static_cast<const float*>(array) + (row * grid.channels) + own_channel());
}

template <class T>
__device__ __forceinline__ Pack<T, pack> fetch(const void* images, std::int64_t at) {
  return static_cast<const Pack<T, pack>*>(images)[at];
}

/// Calls `read(at)` for each of this thread's packs, several at a time, and then `use(at, what was read)`. A heavy
/// kernel has registers for only half as many.
template <class T, bool Backwards, bool Heavy = false, class Read, class Use>
__device__ __forceinline__ void sweep(const ChannelGrid& grid, const Read& read, const Use& use) {
  constexpr int rows = depth<T> / (Heavy ? 2 : 1);
  const std::int64_t packs = grid.channels / pack;
  const std::int64_t end = grid.rows * packs;
  const std::int64_t step = blockDim.y * packs;
  const int column = own_channel() / pack;
  const auto place = [&](std::int64_t row_start) { return (Backwards ? end - packs - row_start : row_start) + column; };
  for (std::int64_t first = (blockIdx.y * step * rows) + (threadIdx.y * packs); first < end;
       first += gridDim.y * step * rows) {
    decltype(read(0)) held[rows];
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (first + (i * step) < end) held[i] = read(place(first + (i * step)));
    }
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (first + (i * step) < end) use(place(first + (i * step)), held[i]);
    }
  }
}

/// Adds up `sums` over the block's threads, into (gridDim.y, Sums, channels) `partials`. Every thread calls it.
template <int Sums>
__device__ __forceinline__ void store_partials(const Floats (&sums)[Sums], const ChannelGrid& grid, float* partials) {
  constexpr unsigned lanes = Sums * pack;
  __shared__ float held[lanes][block_size + 2];
  const unsigned thread = (threadIdx.y * blockDim.x) + threadIdx.x;
#pragma unroll
  for (unsigned lane = 0; lane < lanes; ++lane) held[lane][thread] = sums[lane / pack].lanes[lane % pack];
  __syncthreads();
  for (unsigned item = thread; item < lanes * blockDim.x; item += blockDim.x * blockDim.y) {
    const unsigned column = item / lanes;
    const unsigned lane = item % lanes;
    float sum = 0;
    for (unsigned row = 0; row < blockDim.y; ++row) sum += held[lane][(row * blockDim.x) + column];
    const unsigned channel = (((blockIdx.x * blockDim.x) + column) * pack) + (lane % pack);
    if (channel < grid.channels) partials[(((blockIdx.y * Sums) + (lane / pack)) * grid.channels) + channel] = sum;
  }
}

/// In a `totalling_block` for each pack of channels, this thread's channel.
__device__ inline unsigned totalled_channel() { return (blockIdx.x * pack) + threadIdx.x; }

/// Adds up `sums` over the threads of a channel. Returns whether this is the one that has the totals.
template <int Sums>
__device__ __forceinline__ bool total(double (&sums)[Sums]) {
  constexpr int rows = block_size / pack;
  __shared__ double held[Sums][rows][pack];
  for (int k = 0; k < Sums; ++k) held[k][threadIdx.y][threadIdx.x] = sums[k];
  __syncthreads();
  if (threadIdx.y != 0) return false;
  for (int row = 1; row < rows; ++row) {
    for (int k = 0; k < Sums; ++k) sums[k] += held[k][row][threadIdx.x];
  }
  return true;
}

/// `total` of what `store_partials` wrote.
template <int Sums>
__device__ __forceinline__ bool total_partials(double (&sums)[Sums], const float* partials, int parts,
                                               const ChannelGrid& grid) {
#pragma unroll 8
  for (int part = static_cast<int>(threadIdx.y); part < parts; part += block_size / pack) {
    for (int k = 0; k < Sums; ++k) sums[k] += partials[(((part * Sums) + k) * grid.channels) + totalled_channel()];
  }
  return total(sums);
}

constexpr dim3 totalling_block{pack, block_size / pack};

/// Calls `body(T{})` for the types that these kernels take.
template <class Body>
void dispatch_narrow_or_float(Type type, const Body& body) {
  dispatch_real(type, [&]<class T>(T tag) {
    if constexpr (!std::is_same_v<T, double>) body(tag);
  });
}

}  // namespace kernels::channels
