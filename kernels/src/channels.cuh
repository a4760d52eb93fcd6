// What the kernels of channel_norm.hpp share. A thread keeps one pack of channels and walks down the rows, so its
// per-channel values stay in registers. The whole grid sweeps memory in one direction: sums go backwards and maps go
// forwards, so that each begins with what the kernel before it left in the L2 cache.
#pragma once

#include <cstdlib>

#include "device.cuh"
#include "kernels/channel_norm.hpp"

namespace kernels::channels {

constexpr int pack = ChannelGrid::pack;
using Floats = Pack<float, pack>;

/// The rows that a thread has in flight.
template <class T>
constexpr int depth = Narrow<T> ? 4 : 2;

/// Two partial sums of each channel of this many blocks fill the queue's scratch memory.
constexpr int most_summing_blocks = Queue::scratch_bytes / (2 * warp_size * sizeof(Floats));

inline int knob(const char* name, int otherwise) {
  const char* v = std::getenv(name);
  return v ? std::atoi(v) : otherwise;
}  // KNOB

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
  const cudaLaunchConfig_t config{grid,         block,  0,
                                  queue.stream, &early, built.ptxVersion >= 90 && knob("K_PDL", 1) ? 1U : 0U};
  check_launch(name, cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// The grid and block that fill the GPU once with `kernel`, with at most `most_blocks`.
template <class T, class Kernel>
std::array<dim3, 2> shape_for(Kernel kernel, const ChannelGrid& grid, int most_blocks = 1 << 15) {
  const std::int64_t packs = grid.channels / pack;
  const std::int64_t tiles = ceil_div(packs, warp_size);
  const auto columns = static_cast<unsigned>(ceil_div(packs, tiles));
  const dim3 block{columns, block_size / columns};
  int device = 0;
  int processors = 1;
  int resident = 1;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, block_size, 0);
  const std::int64_t fit =
      std::max<std::int64_t>(std::min(processors * resident * knob("K_WAVES", 1), most_blocks) / tiles, 1);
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

/// Calls `read(at)` for each of this thread's packs, several at a time, and then `use(at, what was read)`.
template <class T, bool Backwards, class Read, class Use>
__device__ __forceinline__ void sweep(const ChannelGrid& grid, const Read& read, const Use& use) {
  const std::int64_t packs = grid.channels / pack;
  const std::int64_t end = grid.rows * packs;
  const std::int64_t step = blockDim.y * packs;
  const int column = own_channel() / pack;
  const auto place = [&](std::int64_t row_start) { return (Backwards ? end - packs - row_start : row_start) + column; };
  for (std::int64_t first = (blockIdx.y * step * depth<T>)+(threadIdx.y * packs); first < end;
       first += gridDim.y * step * depth<T>) {
    decltype(read(0)) held[depth<T>];
#pragma unroll
    for (int i = 0; i < depth<T>; ++i) {
      if (first + (i * step) < end) held[i] = read(place(first + (i * step)));
    }
#pragma unroll
    for (int i = 0; i < depth<T>; ++i) {
      if (first + (i * step) < end) use(place(first + (i * step)), held[i]);
    }
  }
}

/// Adds up two sums over the block's threads, into (gridDim.y, 2, channels) `partials`. Every thread calls it.
__device__ inline void store_partials(const Floats& first, const Floats& second, const ChannelGrid& grid,
                                      float* partials) {
  __shared__ float held[2 * pack][block_size + 2];
  const unsigned thread = (threadIdx.y * blockDim.x) + threadIdx.x;
#pragma unroll
  for (int i = 0; i < pack; ++i) {
    held[i][thread] = first.lanes[i];
    held[pack + i][thread] = second.lanes[i];
  }
  __syncthreads();
  for (unsigned item = thread; item < 2 * pack * blockDim.x; item += blockDim.x * blockDim.y) {
    const unsigned column = item / (2 * pack);
    const unsigned lane = item % (2 * pack);
    float sum = 0;
    for (unsigned row = 0; row < blockDim.y; ++row) sum += held[lane][(row * blockDim.x) + column];
    const unsigned channel = (((blockIdx.x * blockDim.x) + column) * pack) + (lane % pack);
    if (channel < grid.channels) partials[(((blockIdx.y * 2) + (lane / pack)) * grid.channels) + channel] = sum;
  }
}

/// In a block of (pack, block_size / pack) threads for each pack of channels, adds up what `store_partials` wrote and
/// calls `finish(channel, first, second)`.
template <class Finish>
__device__ __forceinline__ void total_partials(const float* partials, int parts, const ChannelGrid& grid,
                                               const Finish& finish) {
  constexpr int rows = block_size / pack;
  __shared__ double held[2][rows][pack];
  const unsigned channel = (blockIdx.x * pack) + threadIdx.x;
  double sums[2] = {};
#pragma unroll 8
  for (int part = static_cast<int>(threadIdx.y); part < parts; part += rows) {
    for (int k = 0; k < 2; ++k) sums[k] += partials[(((part * 2) + k) * grid.channels) + channel];
  }
  for (int k = 0; k < 2; ++k) held[k][threadIdx.y][threadIdx.x] = sums[k];
  __syncthreads();
  if (threadIdx.y != 0) return;
  for (int row = 1; row < rows; ++row) {
    for (int k = 0; k < 2; ++k) sums[k] += held[k][row][threadIdx.x];
  }
  finish(channel, sums[0], sums[1]);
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
