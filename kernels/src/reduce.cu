#include "kernels/reduce.hpp"
#include "lines.cuh"

namespace kernels {
namespace {

/// The loads that a thread issues before it waits for the first.
constexpr int batch = 4;

/// Merges the states of the threads on one line, and gives the result to the output or, if the line was cut into
/// parts, to `partial`. Every thread of the block calls it.
template <class State>
__device__ __noinline__ void finish(const Reduce& args, State state, bool exists, std::int64_t outer,
                                    std::int64_t inner, State* partial) {
  __shared__ State shared[block_size];
  State* const mine = &shared[place_in_block()];
  *mine = state;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y >= half) continue;
    state.merge(mine[half * blockDim.x]);
    *mine = state;
  }
  __syncthreads();

  if (!exists || threadIdx.y != 0) return;
  if (gridDim.y == 1) {
    state.finish(args, (outer * args.inner) + inner);
  } else {
    partial[(((outer * gridDim.y) + blockIdx.y) * args.inner) + inner] = state;
  }
}

/// One load takes `Along` elements of a line, or one element of each of `Across` lines. The grid's y cuts the lines
/// into parts, whose states are the elements of a second pass.
template <class State, class Element, int Along, int Across>
__global__ void __launch_bounds__(block_size)
    reduce(const __grid_constant__ Reduce args, const Element* input, std::int64_t length, State* partial) {
  using Loaded = Pack<Element, Along * Across>;
  const Lines lines{args.outer, args.inner / Across};
  const std::int64_t loads = length / Along;
  const std::int64_t first = (blockIdx.y * blockDim.y) + threadIdx.y;
  const std::int64_t step = gridDim.y * blockDim.y;

  for (std::int64_t tile = blockIdx.x; tile < lines.tiles(blockDim); tile += gridDim.x) {
    const Line line{lines, tile};
    const Element* const start = input + (line.outer * length * args.inner) + (line.inner * Across);
    State states[Across];
#pragma unroll
    for (State& state : states) state = State::empty();

    for (std::int64_t i = first; line.exists && i < loads; i += batch * step) {
      Loaded loaded[batch];
#pragma unroll
      for (int b = 0; b < batch; ++b) {
        const std::int64_t at = i + (b * step);
        if (at < loads) loaded[b] = *reinterpret_cast<const Loaded*>(start + (at * Along * args.inner));
      }
#pragma unroll
      for (int b = 0; b < batch; ++b) {
        const std::int64_t at = i + (b * step);
        if (at >= loads) break;
#pragma unroll
        for (int j = 0; j < Along * Across; ++j) {
          if constexpr (std::is_same_v<Element, State>) {
            states[0].merge(loaded[b].lanes[0]);
          } else {
            states[j % Across].add(args, loaded[b].lanes[j], (at * Along) + (j / Across));
          }
        }
      }
    }
    if constexpr (Along > 1) {
#pragma unroll 1
      for (std::int64_t i = loads * Along; line.exists && first == 0 && i < length; ++i) {
        states[0].add(args, start[i], i);
      }
    }
#pragma unroll
    for (int j = 0; j < Across; ++j)
      finish(args, states[j], line.exists, line.outer, (line.inner * Across) + j, partial);
  }
}

template <class State, class Element, int Along = 1, int Across = 1>
void reduce_from(const Reduce& args, const Element* input, std::int64_t length, const Queue& queue) {
  const Lines lines{args.outer, args.inner / Across};
  const std::int64_t loads = length / Along;
  // Where there are lines enough to fill the GPU, each thread takes more of its line and less merging is left.
  constexpr std::int64_t many_lines = 1 << 13;
  const dim3 block = lines.block(ceil_div(loads, lines.outer * lines.inner >= many_lines ? 2 * batch : batch));
  dim3 grid{blocks_for(lines.tiles(block), 1)};

  if constexpr (!std::is_same_v<Element, State>) {
    constexpr std::int64_t busy_grid = 2048;
    constexpr std::int64_t least_per_thread = 16;
    const auto room = static_cast<std::int64_t>(Queue::scratch_bytes / sizeof(State)) / (args.outer * args.inner);
    grid.y = std::max<std::int64_t>(1, std::min({busy_grid / grid.x, loads / (block.y * least_per_thread), room}));
  }
  auto* const partial = static_cast<State*>(queue.scratch);
  start("reduction", reduce<State, Element, Along, Across>, grid, block, queue, args, input, length, partial);
  if (grid.y > 1) reduce_from<State, State>(args, partial, grid.y, queue);
}

template <class State, class T>
void reduce_input(const Reduce& args, const Queue& queue) {
  const auto* const input = static_cast<const T*>(args.input);
  if constexpr (std::is_same_v<Wide<T>, float>) {
    constexpr int width = widest<T>;
    if (is_aligned(input) && args.inner == 1 && (args.outer == 1 || args.length % width == 0)) {
      return reduce_from<State, T, width, 1>(args, input, args.length, queue);
    }
    if (is_aligned(input) && args.inner % width == 0) {
      return reduce_from<State, T, 1, width>(args, input, args.length, queue);
    }
  }
  reduce_from<State>(args, input, args.length, queue);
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
