#include <limits>

#include "device.cuh"
#include "kernels/max_pool.hpp"

namespace kernels {
namespace {

struct Place {
  std::int64_t image;
  int row;
  int column;
  std::int64_t channel;
};

__device__ Place place_of(std::uint64_t element, std::uint64_t height, std::uint64_t width, std::uint64_t channels) {
  const std::uint64_t pixel = element / channels;
  const std::uint64_t line = pixel / width;
  return {static_cast<std::int64_t>(line / height), static_cast<int>(line % height), static_cast<int>(pixel % width),
          static_cast<std::int64_t>(element % channels)};
}

template <class T, int Width>
__global__ void __launch_bounds__(block_size) max_pool(const __grid_constant__ MaxPool args, std::int64_t packs) {
  const Window& rows = args.shape.rows;
  const Window& columns = args.shape.columns;
  const std::int64_t channels = args.shape.channels;
  for (std::int64_t pack = first_item(); pack < packs; pack += item_step()) {
    const Place at = place_of(pack * Width, rows.output, columns.output, channels);
    const T* image = static_cast<const T*>(args.x) + (at.image * rows.input * columns.input * channels) + at.channel;
    auto best = repeat<Width>(-std::numeric_limits<Wide<T>>::infinity());
    auto winner = repeat<Width>(std::int32_t{-1});
    for (int i = 0; i < rows.size; ++i) {
      const int row = rows.source(at.row, i);
      for (int j = 0; j < columns.size; ++j) {
        const int column = columns.source(at.column, j);
        if (!rows.holds(row) || !columns.holds(column)) continue;
        const int pixel = (row * columns.input) + column;
        const auto x = load<Wide<T>, Width>(image + (pixel * channels));
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
          if (x.lanes[lane] > best.lanes[lane] || is_nan(x.lanes[lane]) || winner.lanes[lane] < 0) {
            best.lanes[lane] = x.lanes[lane];
            winner.lanes[lane] = pixel;
          }
        }
      }
    }
    store(static_cast<T*>(args.y) + (pack * Width), best);
    store(args.winners + (pack * Width), winner);
  }
}

/// Each input pixel collects from the windows over it, which needs neither atomics nor a zeroed output.
template <class T, int Width>
__global__ void __launch_bounds__(block_size)
    max_pool_backward(const __grid_constant__ MaxPoolBackward args, std::int64_t packs) {
  const Window& rows = args.shape.rows;
  const Window& columns = args.shape.columns;
  const std::int64_t channels = args.shape.channels;
  for (std::int64_t pack = first_item(); pack < packs; pack += item_step()) {
    const Place at = place_of(pack * Width, rows.input, columns.input, channels);
    const int pixel = (at.row * columns.input) + at.column;
    auto sum = repeat<Width>(Wide<T>{0});
    for (int row = rows.first_over(at.row); row < rows.end_over(at.row); ++row) {
      for (int column = columns.first_over(at.column); column < columns.end_over(at.column); ++column) {
        const std::int64_t from =
            (((((at.image * rows.output) + row) * columns.output) + column) * channels) + at.channel;
        const auto winner = load<std::int32_t, Width>(args.winners + from);
        const auto dy = load<Wide<T>, Width>(static_cast<const T*>(args.dy) + from);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) sum.lanes[lane] += winner.lanes[lane] == pixel ? dy.lanes[lane] : 0;
      }
    }
    store(static_cast<T*>(args.dx) + (pack * Width), sum);
  }
}

template <class T>
bool vectorises(const Pooling& shape, const void* a, const void* b, const void* c) {
  return shape.channels % widest<T> == 0 && is_aligned(a) && is_aligned(b) && is_aligned(c);
}

}  // namespace

void launch(const MaxPool& args, const Queue& queue) {
  const Pooling& shape = args.shape;
  const std::int64_t count = shape.batch * shape.rows.output * shape.columns.output * shape.channels;
  dispatch_real(shape.type, [&]<class T>(T) {
    const bool wide = vectorises<T>(shape, args.x, args.y, args.winners);
    const std::int64_t packs = wide ? count / widest<T> : count;
    start("max pooling", wide ? max_pool<T, widest<T>> : max_pool<T, 1>, blocks_for(packs), block_size, queue, args,
          packs);
  });
}

void launch(const MaxPoolBackward& args, const Queue& queue) {
  const Pooling& shape = args.shape;
  const std::int64_t count = shape.batch * shape.rows.input * shape.columns.input * shape.channels;
  dispatch_real(shape.type, [&]<class T>(T) {
    const bool wide = vectorises<T>(shape, args.dx, args.dy, args.winners);
    const std::int64_t packs = wide ? count / widest<T> : count;
    start("max pooling gradient", wide ? max_pool_backward<T, widest<T>> : max_pool_backward<T, 1>, blocks_for(packs),
          block_size, queue, args, packs);
  });
}

}  // namespace kernels
