// On half types the general kernels spend longer on indices and comparisons than on memory. Here the window is
// unrolled, so that all of a thread's loads are in flight together, and each thread has eight channels.
#include <cstring>

#include "device.cuh"
#include "halving_max_pool.cuh"

namespace kernels {
namespace {

constexpr int width = 8;

/// A thread's place in a (batch, rows, columns, channels / width) grid.
struct Cell {
  std::int64_t image;
  int row;
  int column;
  unsigned channel;
};

__device__ Cell cell_of(unsigned item, unsigned rows, unsigned columns, unsigned packs) {
  const unsigned pixel = item / packs;
  const unsigned line = pixel / columns;
  return {line / rows, static_cast<int>(line % rows), static_cast<int>(pixel % columns), item % packs * width};
}

__device__ bool inside(int row, int column, unsigned rows, unsigned columns) {
  return static_cast<unsigned>(row) < rows && static_cast<unsigned>(column) < columns;
}

/// For two pairs of values, 16 ones where the first is greater or NaN.
template <class T>
__device__ __forceinline__ unsigned beats(unsigned challenger, unsigned best) {
  using Pair = std::conditional_t<std::is_same_v<T, Half>, __half2, __nv_bfloat162>;
  Pair a;
  Pair b;
  memcpy(&a, &challenger, sizeof a);
  memcpy(&b, &best, sizeof b);
  return __hgt2_mask(a, b) | __hneu2_mask(a, a);
}

template <class T, int Size>
__global__ void __launch_bounds__(block_size) halving_max_pool(const __grid_constant__ MaxPool args, unsigned items) {
  constexpr unsigned lowest = std::is_same_v<T, Half> ? 0xfc00fc00 : 0xff80ff80;  // Minus infinity, twice.
  constexpr unsigned twice = 0x00010001;
  const unsigned item = (blockIdx.x * block_size) + threadIdx.x;
  if (item >= items) return;
  const Window& rows = args.shape.windows[1];
  const Window& columns = args.shape.windows[2];
  const std::int64_t channels = args.shape.channels;
  const Cell at = cell_of(item, rows.output, columns.output, channels / width);
  const int top = (2 * at.row) - rows.padding;
  const int left = (2 * at.column) - columns.padding;
  const std::int64_t corner = (((((at.image * rows.input) + top) * columns.input) + left) * channels) + at.channel;

  Pack<unsigned, 4> x[Size * Size];
#pragma unroll
  for (int tap = 0; tap < Size * Size; ++tap) {
    const int i = tap / Size;
    const int j = tap % Size;
    x[tap] = repeat<4>(lowest);
    if (inside(top + i, left + j, rows.input, columns.input)) {
      const T* const source = static_cast<const T*>(args.x) + (corner + (((i * columns.input) + j) * channels));
      x[tap] = *reinterpret_cast<const Pack<unsigned, 4>*>(source);
    }
  }

  // Padding beats nothing, so a window of minus infinities goes to its first real tap.
  auto best = repeat<4>(lowest);
  auto winner = repeat<4>(((max(-top, 0) * Size) + max(-left, 0)) * twice);
#pragma unroll
  for (int tap = 0; tap < Size * Size; ++tap) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const unsigned wins = beats<T>(x[tap].lanes[pair], best.lanes[pair]);
      best.lanes[pair] = (x[tap].lanes[pair] & wins) | (best.lanes[pair] & ~wins);
      winner.lanes[pair] = ((tap * twice) & wins) | (winner.lanes[pair] & ~wins);
    }
  }
  constexpr unsigned even_bytes = 0x6420;
  static_cast<Pack<unsigned, 4>*>(args.y)[item] = best;
  static_cast<uint2*>(args.winners)[item] = {__byte_perm(winner.lanes[0], winner.lanes[1], even_bytes),
                                             __byte_perm(winner.lanes[2], winner.lanes[3], even_bytes)};
}

/// The 2x2 cells that tile the padded input along one dimension.
__host__ __device__ int cells(const Window& window) { return (window.input + window.padding + 1) / 2; }

/// Each thread writes a 2x2 cell of dx. Its own window starts there, and a 3x3 one before it reaches the first row or
/// column, so four loads serve four pixels.
template <class T, int Size>
__global__ void __launch_bounds__(block_size)
    halving_max_pool_backward(const __grid_constant__ MaxPoolBackward args, unsigned items) {
  constexpr int span = Size - 1;  // The windows over a cell, along each dimension.
  const unsigned item = (blockIdx.x * block_size) + threadIdx.x;
  if (item >= items) return;
  const Window& rows = args.shape.windows[1];
  const Window& columns = args.shape.windows[2];
  const std::int64_t channels = args.shape.channels;
  const Cell at = cell_of(item, cells(rows), cells(columns), channels / width);

  Pack<T, width> dy[span * span]{};
  uint2 winners[span * span]{};
#pragma unroll
  for (int back = 0; back < span * span; ++back) {
    const int row = at.row - (back / span);
    const int column = at.column - (back % span);
    if (!inside(row, column, rows.output, columns.output)) continue;
    const std::int64_t from = (((((at.image * rows.output) + row) * columns.output) + column) * channels) + at.channel;
    dy[back] = *reinterpret_cast<const Pack<T, width>*>(static_cast<const T*>(args.dy) + from);
    winners[back] = *reinterpret_cast<const uint2*>(static_cast<const std::uint8_t*>(args.winners) + from);
  }

#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    auto sum = repeat<width>(0.0F);
#pragma unroll
    for (int back = (span * span) - 1; back >= 0; --back) {
      const int i = (pixel / 2) + (2 * (back / span));
      const int j = (pixel % 2) + (2 * (back % span));
      if (i >= Size || j >= Size) continue;
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        const auto winner =
            static_cast<int>(((lane < 4 ? winners[back].x : winners[back].y) >> (8 * (lane % 4))) & 0xffU);
        if (winner == (i * Size) + j) sum.lanes[lane] += convert<float>(dy[back].lanes[lane]);
      }
    }
    const int row = (2 * at.row) + (pixel / 2) - rows.padding;
    const int column = (2 * at.column) + (pixel % 2) - columns.padding;
    if (!inside(row, column, rows.input, columns.input)) continue;
    store(static_cast<T*>(args.dx) + (((((at.image * rows.input) + row) * columns.input) + column) * channels) +
              at.channel,
          sum);
  }
}

/// Launches `pick(T{}, size)` with a thread for each pack of `pixels` in each image.
template <class Args, class Pick>
void start_halving(const char* name, const Args& args, std::int64_t pixels, const Queue& queue, const Pick& pick) {
  const Pooling& shape = args.shape;
  const auto items = static_cast<unsigned>(shape.batch * pixels * (shape.channels / width));
  const auto for_type = [&](auto tag) {
    return shape.windows[2].size == 2 ? pick(tag, std::integral_constant<int, 2>{})
                                      : pick(tag, std::integral_constant<int, 3>{});
  };
  start(name, shape.type == Type::float16 ? for_type(Half{}) : for_type(BFloat16{}), ceil_div(items, block_size),
        block_size, queue, args, items);
}

}  // namespace

bool halves(const Pooling& shape) {
  const auto& [depth, rows, columns] = shape.windows;
  const auto steps_by_two = [](const Window& window) {
    return window.stride == 2 && window.dilation == 1 && !window.adaptive;
  };
  return (shape.type == Type::float16 || shape.type == Type::bfloat16) && depth == Window{} && steps_by_two(rows) &&
         steps_by_two(columns) && rows.size == columns.size && (rows.size == 2 || rows.size == 3) &&
         shape.batch * shape.input().count() * (shape.channels / width) <= INT32_MAX;
}

void launch_halving(const MaxPool& args, const Queue& queue) {
  start_halving("max pooling", args, args.shape.output().count(), queue,
                []<class T, class Size>(T, Size) { return &halving_max_pool<T, Size::value>; });
}

void launch_halving(const MaxPoolBackward& args, const Queue& queue) {
  const std::int64_t pixels = std::int64_t{cells(args.shape.windows[1])} * cells(args.shape.windows[2]);
  start_halving("max pooling gradient", args, pixels, queue,
                []<class T, class Size>(T, Size) { return &halving_max_pool_backward<T, Size::value>; });
}

}  // namespace kernels
