#include <bit>

#include "device.cuh"
#include "kernels/reduce.hpp"

namespace kernels {
namespace {

/// A block's x runs along `inner`, its y along the reduced dimension and its z along `outer`. The grid's y cuts the
/// reduced dimension into parts; if there are several, each leaves its state in `partial` for a second pass.
template <class State, class Element>
__global__ void __launch_bounds__(block_size)
    reduce(const __grid_constant__ Reduce args, const Element* input, std::int64_t length, State* partial) {
  __shared__ State shared[block_size];
  State* const mine = &shared[(((threadIdx.z * blockDim.y) + threadIdx.y) * blockDim.x) + threadIdx.x];
  const std::int64_t across = ceil_div(args.inner, blockDim.x);
  const std::int64_t tiles = across * ceil_div(args.outer, blockDim.z);

  for (std::int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const std::int64_t outer = (tile / across * blockDim.z) + threadIdx.z;
    const std::int64_t inner = (tile % across * blockDim.x) + threadIdx.x;
    const bool inside = outer < args.outer && inner < args.inner;

    State state = State::empty();
    if (inside) {
      const Element* line = input + (outer * length * args.inner) + inner;
#pragma unroll 4
      for (std::int64_t i = (blockIdx.y * blockDim.y) + threadIdx.y; i < length; i += gridDim.y * blockDim.y) {
        if constexpr (std::is_same_v<Element, State>) {
          state.merge(args, line[i * args.inner]);
        } else {
          state.merge(args, State::of(line[i * args.inner], i));
        }
      }
    }
    for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
      *mine = state;
      __syncthreads();
      if (threadIdx.y < half) state.merge(args, mine[half * blockDim.x]);
      __syncthreads();
    }

    if (!inside || threadIdx.y != 0) continue;
    if (gridDim.y == 1) {
      state.finish(args, (outer * args.inner) + inner);
    } else {
      partial[(((outer * gridDim.y) + blockIdx.y) * args.inner) + inner] = state;
    }
  }
}

unsigned lanes_for(std::int64_t extent, unsigned limit) {
  return std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(extent, 1, limit)));
}

template <class State, class Element>
void reduce_from(const Reduce& args, const Element* input, std::int64_t length, const Queue& queue) {
  constexpr unsigned deepest_block = 64;
  dim3 block{lanes_for(args.inner, warp_size)};
  block.y = lanes_for(length, block_size / block.x);
  block.z = lanes_for(args.outer, std::min(deepest_block, block_size / (block.x * block.y)));
  dim3 grid{blocks_for(ceil_div(args.inner, block.x) * ceil_div(args.outer, block.z), 1)};

  if constexpr (!std::is_same_v<Element, State>) {
    constexpr std::int64_t busy_grid = 2048;
    constexpr std::int64_t least_per_thread = 16;
    const auto room = static_cast<std::int64_t>(Queue::scratch_bytes / sizeof(State)) / (args.outer * args.inner);
    grid.y = std::max<std::int64_t>(1, std::min({busy_grid / grid.x, length / (block.y * least_per_thread), room}));
  }
  auto* const partial = static_cast<State*>(queue.scratch);
  start("reduction", reduce<State, Element>, grid, block, queue, args, input, length, partial);
  if (grid.y > 1) reduce_from<State, State>(args, partial, grid.y, queue);
}

}  // namespace

void launch(const Reduce& args, const Queue& queue) {
  if (args.outer == 0 || args.inner == 0) return;
  dispatch(args.input_type, [&]<class T>(T) {
    const auto* input = static_cast<const T*>(args.input);
    if (args.kind == Reduce::Kind::sum || args.kind == Reduce::Kind::mean) {
      reduce_from<Total<Wide<T>>>(args, input, args.length, queue);
    } else {
      reduce_from<Extreme<Wide<T>>>(args, input, args.length, queue);
    }
  });
}

}  // namespace kernels
