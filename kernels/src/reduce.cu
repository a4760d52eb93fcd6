#include "kernels/reduce.hpp"
#include "lines.cuh"
#include "occupancy.cuh"
#include "teams.cuh"

namespace kernels {
namespace {

/// The loads that a thread issues before it waits for the first.
constexpr int batch = 4;

/// Merges the states of the threads on each line, and gives the results to the output or, if the lines were cut into
/// parts, to `partial`. Every thread of the block calls it.
template <class State, int Across>
__device__ __forceinline__ void finish(const Reduce& args, State (&states)[Across], const Line& line, State* partial) {
  auto* const shared = reinterpret_cast<State(*)[block_size]>(shared_states<State, Across * block_size>());
  const unsigned mine = place_in_block();
#pragma unroll
  for (int j = 0; j < Across; ++j) shared[j][mine] = states[j];
  __syncthreads();
#pragma unroll 1
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y < half) {
#pragma unroll
      for (int j = 0; j < Across; ++j) {
        states[j].merge(shared[j][mine + (half * blockDim.x)]);
        shared[j][mine] = states[j];
      }
    }
    __syncthreads();
  }

#pragma unroll 1
  for (unsigned j = threadIdx.y; line.exists && j < Across; j += blockDim.y) {
    const State& whole = shared[j][mine - (threadIdx.y * blockDim.x)];
    const std::int64_t at = (((line.outer * gridDim.y) + blockIdx.y) * args.inner) + (line.inner * Across) + j;
    if (gridDim.y == 1) {
      whole.finish(args, at);
    } else {
      partial[at] = whole;
    }
  }
  __syncthreads();
}

/// One load takes `Along` elements of a line, or one element of each of `Across` lines. The grid's y cuts the lines
/// into parts, whose states are the elements of a second pass.
template <class State, class Element, int Along, int Across>
__global__ void __launch_bounds__(block_size)
    reduce(const __grid_constant__ Reduce args, const Element* input, std::int64_t length, State* partial) {
  using Loaded = Pack<Element, Along * Across>;
  // Until it is used a pack stays whole words, or each half would take a register of its own.
  using Held = std::conditional_t<(Along * Across > 1), uint4, Loaded>;
  const Lines lines{args.outer, args.inner / Across};
  const std::int64_t loads = length / Along;
  const std::int64_t first = (blockIdx.y * blockDim.y) + threadIdx.y;
  const std::int64_t step = gridDim.y * blockDim.y;

  for (std::int64_t tile = blockIdx.x; tile < lines.tiles(blockDim); tile += gridDim.x) {
    const Line line{lines, tile};
    const Element* const start = input + (line.outer * length * args.inner) + (line.inner * Across);
    State states[Across];

    const auto fetch = [&](std::int64_t at) {
      return *reinterpret_cast<const Held*>(start + (at * Along * args.inner));
    };
    const auto add = [&](Held held, std::int64_t at) {
      const auto loaded = std::bit_cast<Loaded>(held);
#pragma unroll
      for (int j = 0; j < Along * Across; ++j) {
        if constexpr (std::is_same_v<Element, State>) {
          states[0].merge(loaded.lanes[0]);
        } else {
          states[j % Across].take(args, loaded.lanes[j], (at * Along) + (j / Across));
        }
      }
    };

    std::int64_t at = line.exists ? first : loads;
#pragma unroll 1
    for (; at + ((batch - 1) * step) < loads; at += batch * step) {
      Held held[batch];
#pragma unroll
      for (int b = 0; b < batch; ++b) held[b] = fetch(at + (b * step));
#pragma unroll
      for (int b = 0; b < batch; ++b) add(held[b], at + (b * step));
    }
    Held rest[batch - 1] = {};
#pragma unroll
    for (int b = 0; b < batch - 1; ++b) {
      if (at + (b * step) < loads) rest[b] = fetch(at + (b * step));
    }
#pragma unroll
    for (int b = 0; b < batch - 1; ++b) {
      if (at + (b * step) < loads) add(rest[b], at + (b * step));
    }
    if constexpr (Along > 1) {
#pragma unroll 1
      for (std::int64_t i = loads * Along; line.exists && first == 0 && i < length; ++i) {
        states[0].take(args, start[i], i);
      }
    }
    finish(args, states, line, partial);
  }
}

/// The second pass is all latency, so it spreads over many blocks of few lines.
template <class State>
void merge_parts(const Reduce& args, std::int64_t parts, const Queue& queue) {
  constexpr unsigned across = 4;
  const Lines lines{args.outer, args.inner};
  const dim3 block = lines.block(ceil_div(parts, batch), across);
  start("reduction", reduce<State, State, 1, 1>, blocks_for(lines.tiles(block), 1), block, queue, args,
        static_cast<const State*>(queue.scratch), parts, nullptr);
}

template <class State, class Element, int Along = 1, int Across = 1>
void reduce_from(const Reduce& args, const Element* input, const Queue& queue) {
  constexpr auto kernel = reduce<State, Element, Along, Across>;
  const Lines lines{args.outer, args.inner / Across};
  const std::int64_t loads = args.length / Along;
  // Where there are lines enough to fill the GPU, each thread takes more of its line and less merging is left.
  constexpr std::int64_t many_lines = 1 << 13;
  const dim3 block = lines.block(ceil_div(loads, lines.outer * lines.inner >= many_lines ? 2 * batch : batch));
  dim3 grid{blocks_for(lines.tiles(block), 1)};

  // Few lines are cut into as many parts as make one wave of blocks.
  constexpr std::int64_t least_per_thread = 2 * batch;
  const auto room = static_cast<std::int64_t>(Queue::scratch_bytes / sizeof(State)) / (args.outer * args.inner);
  if (const std::int64_t most = std::min(room, loads / (block.y * least_per_thread)); most > 1) {
    grid.y = std::clamp<std::int64_t>(resident_blocks(kernel, block) / grid.x, 1, most);
  }
  start("reduction", kernel, grid, block, queue, args, input, args.length, static_cast<State*>(queue.scratch));
  if (grid.y > 1) merge_parts<State>(args, grid.y, queue);
}

template <class State, class T>
void reduce_input(const Reduce& args, const Queue& queue) {
  const auto* const input = static_cast<const T*>(args.input);
  if constexpr (std::is_same_v<Wide<T>, float>) {
    constexpr int width = widest<T>;
    if (is_aligned(input) && args.inner == 1 && (args.outer == 1 || args.length % width == 0)) {
      return reduce_from<State, T, width, 1>(args, input, queue);
    }
    if (is_aligned(input) && args.inner % width == 0) {
      return reduce_from<State, T, 1, width>(args, input, queue);
    }
  }
  reduce_from<State>(args, input, queue);
}

}  // namespace

void launch(const Reduce& args, const Queue& queue) {
  if (args.outer == 0 || args.inner == 0) return;
  dispatch(args.input_type, [&]<class Stored>(Stored) {
    using T = std::conditional_t<std::is_same_v<Stored, bool>, std::uint8_t, Stored>;
    dispatch_state<Wide<T>>(args.kind, [&]<class State>(State) { reduce_input<State, T>(args, queue); });
  });
}

}  // namespace kernels
