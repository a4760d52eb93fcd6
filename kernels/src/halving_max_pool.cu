// On half types the general kernels spend longer on indices and comparisons than on memory. Here the window is
// unrolled, so that all of a thread's loads are in flight together, and each thread has eight channels.
#include <bit>

#include "device.cuh"
#include "max_pool.cuh"

namespace kernels {
namespace {

constexpr int pool_width = 8;

/// A thread's place in a (batch, rows, columns, channels / pool_width) grid.
struct Cell {
  std::int64_t image;
  int row;
  int column;
  unsigned channel;
};

__device__ Cell cell_of(unsigned item, unsigned rows, unsigned columns, unsigned packs) {
  const unsigned pixel = item / packs;
  const unsigned line = pixel / columns;
  return {line / rows, static_cast<int>(line % rows), static_cast<int>(pixel % columns), item % packs * pool_width};
}

__device__ bool inside(int row, int column, unsigned rows, unsigned columns) {
  return static_cast<unsigned>(row) < rows && static_cast<unsigned>(column) < columns;
}

/// For two pairs of values, 16 ones where the first is greater or NaN.
template <class T>
__device__ __forceinline__ unsigned beats(unsigned challenger, unsigned best) {
  using Pair = std::conditional_t<std::is_same_v<T, Half>, __half2, __nv_bfloat162>;
  using Raw = std::conditional_t<std::is_same_v<T, Half>, __half2_raw, __nv_bfloat162_raw>;
  const Pair a = std::bit_cast<Raw>(challenger);
  const Pair b = std::bit_cast<Raw>(best);
  return __hgt2_mask(a, b) | __hneu2_mask(a, a);
}

template <class T, int Size>
__global__ void __launch_bounds__(block_size) halving_max_pool(const __grid_constant__ MaxPool args, unsigned items) {
  constexpr unsigned twice = 0x00010001;
  const unsigned item = (blockIdx.x * block_size) + threadIdx.x;
  if (item >= items) return;
  const Window& rows = args.shape.windows[1];
  const Window& columns = args.shape.windows[2];
  const std::int64_t channels = args.shape.channels;
  const Cell at = cell_of(item, rows.output, columns.output, channels / pool_width);
  const int top = (2 * at.row) - rows.padding;
  const int left = (2 * at.column) - columns.padding;
  const T* const image =
      static_cast<const T*>(args.x) + (at.image * rows.input * columns.input * channels) + at.channel;

  // A tap on padding repeats the nearest real one, number and all, which changes no winner and needs no branch.
  Pack<unsigned, 4> x[Size * Size];
  unsigned numbers[Size * Size];
#pragma unroll
  for (int tap = 0; tap < Size * Size; ++tap) {
    const int row = min(max(top + (tap / Size), 0), rows.input - 1);
    const int column = min(max(left + (tap % Size), 0), columns.input - 1);
    // `halves` keeps the pixels below 2^31.
    x[tap] = *reinterpret_cast<const Pack<unsigned, 4>*>(image + (((row * columns.input) + column) * channels));
    numbers[tap] = (((row - top) * Size) + column - left) * twice;
  }

  // A negative scale flips its channel's sign bit for the comparison, and a scale of zero lets no later tap win.
  auto flip = repeat<4>(0U);
  auto open = repeat<4>(~0U);
  if (args.scale != nullptr) {
    const auto scale = load<float, pool_width>(static_cast<const float*>(args.scale) + at.channel);
#pragma unroll
    for (int lane = 0; lane < pool_width; ++lane) {
      if (scale.lanes[lane] < 0) flip.lanes[lane / 2] |= 0x8000U << (16 * (lane % 2));
      if (scale.lanes[lane] == 0) open.lanes[lane / 2] &= ~(0xffffU << (16 * (lane % 2)));
    }
  }

  Pack<unsigned, 4> best;
  auto winner = repeat<4>(numbers[0]);
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    unsigned greatest = x[0].lanes[pair] ^ flip.lanes[pair];
#pragma unroll
    for (int tap = 1; tap < Size * Size; ++tap) {
      const unsigned value = x[tap].lanes[pair] ^ flip.lanes[pair];
      const unsigned wins = beats<T>(value, greatest) & open.lanes[pair];
      greatest = (value & wins) | (greatest & ~wins);
      winner.lanes[pair] = (numbers[tap] & wins) | (winner.lanes[pair] & ~wins);
    }
    best.lanes[pair] = greatest ^ flip.lanes[pair];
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
template <class T, int Size, bool Normalises>
__global__ void __launch_bounds__(block_size)
    halving_max_pool_backward(const __grid_constant__ MaxPoolBackward args, unsigned items) {
  constexpr int span = Size - 1;  // The windows over a cell, along each dimension.
  const unsigned item = (blockIdx.x * block_size) + threadIdx.x;
  if (item >= items) return;
  const Window& rows = args.shape.windows[1];
  const Window& columns = args.shape.windows[2];
  const std::int64_t channels = args.shape.channels;
  const Cell at = cell_of(item, cells(rows), cells(columns), channels / pool_width);

  Pack<T, pool_width> dy[span * span]{};
  uint2 winners[span * span]{};
#pragma unroll
  for (int back = 0; back < span * span; ++back) {
    const int row = at.row - (back / span);
    const int column = at.column - (back % span);
    if (!inside(row, column, rows.output, columns.output)) continue;
    const std::int64_t from = (((((at.image * rows.output) + row) * columns.output) + column) * channels) + at.channel;
    dy[back] = *reinterpret_cast<const Pack<T, pool_width>*>(static_cast<const T*>(args.dy) + from);
    winners[back] = *reinterpret_cast<const uint2*>(static_cast<const std::uint8_t*>(args.winners) + from);
  }

  std::int64_t places[4];  // Of the cell's pixels in x and dx; -1 for padding.
  Pack<T, pool_width> x[4]{};
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    const int row = (2 * at.row) + (pixel / 2) - rows.padding;
    const int column = (2 * at.column) + (pixel % 2) - columns.padding;
    const std::int64_t place = (((((at.image * rows.input) + row) * columns.input) + column) * channels) + at.channel;
    places[pixel] = inside(row, column, rows.input, columns.input) ? place : -1;
    if (Normalises && places[pixel] >= 0)
      x[pixel] = *reinterpret_cast<const Pack<T, pool_width>*>(static_cast<const T*>(args.x) + place);
  }
  const auto coefficients =
      Normalises ? Coefficients<float, pool_width>{args, at.channel} : Coefficients<float, pool_width>{};

#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    auto sum = repeat<pool_width>(0.0F);
#pragma unroll
    for (int back = (span * span) - 1; back >= 0; --back) {
      const int i = (pixel / 2) + (2 * (back / span));
      const int j = (pixel % 2) + (2 * (back % span));
      if (i >= Size || j >= Size) continue;
#pragma unroll
      for (int lane = 0; lane < pool_width; ++lane) {
        const auto winner =
            static_cast<int>(((lane < 4 ? winners[back].x : winners[back].y) >> (8 * (lane % 4))) & 0xffU);
        if (winner == (i * Size) + j) sum.lanes[lane] += convert<float>(dy[back].lanes[lane]);
      }
    }
    if (Normalises) coefficients.apply(sum, x[pixel]);
    if (places[pixel] >= 0) store(static_cast<T*>(args.dx) + places[pixel], sum);
  }
}

/// Launches `pick(T{}, size)` with a thread for each pack of `pixels` in each image.
template <class Args, class Pick>
void start_halving(const char* name, const Args& args, std::int64_t pixels, const Queue& queue, const Pick& pick) {
  const Pooling& shape = args.shape;
  const auto items = static_cast<unsigned>(shape.batch * pixels * (shape.channels / pool_width));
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
         shape.batch * shape.input().count() * (shape.channels / pool_width) <= INT32_MAX;
}

void launch_halving(const MaxPool& args, const Queue& queue) {
  start_halving("max pooling", args, args.shape.output().count(), queue,
                []<class T, class Size>(T, Size) { return &halving_max_pool<T, Size::value>; });
}

void launch_halving(const MaxPoolBackward& args, const Queue& queue) {
  const std::int64_t pixels = std::int64_t{cells(args.shape.windows[1])} * cells(args.shape.windows[2]);
  start_halving("max pooling gradient", args, pixels, queue, [&]<class T, class Size>(T, Size) {
    return args.coefficients != nullptr ? &halving_max_pool_backward<T, Size::value, true>
                                        : &halving_max_pool_backward<T, Size::value, false>;
  });
}

}  // namespace kernels
