#include <limits>

#include "device.cuh"
#include "kernels/max_pool.hpp"
#include "max_pool.cuh"

namespace kernels {
namespace {

struct Place {
  std::int64_t image;
  Pixel pixel;
  std::int64_t channel;
};

__device__ Place place_of(std::int64_t element, const Grid& grid, std::int64_t channels) {
  const std::int64_t pixel = element / channels;
  return {pixel / grid.count(), grid.pixel(pixel % grid.count()), element % channels};
}

template <class T, int Width>
__global__ void __launch_bounds__(block_size) max_pool(const __grid_constant__ MaxPool args, std::int64_t packs) {
  const Pooling& shape = args.shape;
  const auto none = static_cast<int>(shape.taps().count());
  for (std::int64_t pack = first_item(); pack < packs; pack += item_step()) {
    const Place at = place_of(pack * Width, shape.output(), shape.channels);
    const T* image = static_cast<const T*>(args.x) + (at.image * shape.input().count() * shape.channels) + at.channel;
    auto best = repeat<Width>(-std::numeric_limits<Wide<T>>::infinity());
    auto winner = repeat<Width>(none);
    auto order = repeat<Width>(Wide<T>{1});
    if (args.scale != nullptr) order = load<Wide<T>, Width>(static_cast<const Wide<T>*>(args.scale) + at.channel);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) order.lanes[lane] = direction(order.lanes[lane]);
    for_each_tap(shape, at.pixel, [&](std::int64_t pixel, int tap) {
      const auto x = load<Wide<T>, Width>(image + (pixel * shape.channels));
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) {
        const bool greater = x.lanes[lane] * order.lanes[lane] > best.lanes[lane] * order.lanes[lane];
        if (greater || is_nan(x.lanes[lane]) || winner.lanes[lane] == none) {
          best.lanes[lane] = x.lanes[lane];
          winner.lanes[lane] = tap;
        }
      }
    });
    store(static_cast<T*>(args.y) + (pack * Width), best);
    if (has_byte_winners(shape)) {
      store(static_cast<std::uint8_t*>(args.winners) + (pack * Width), winner);
    } else {
      store(static_cast<std::int32_t*>(args.winners) + (pack * Width), winner);
    }
  }
}

/// Calls `visit(output, tap)` for each window that has a tap on `position`.
template <class Visit>
__device__ __forceinline__ void for_each_window(const Window& window, int position, const Visit& visit) {
  const Interval outputs = window.over(position);
#pragma unroll 1
  for (int output = outputs.first; output < outputs.end; ++output) {
    const int offset = position - window.start(output);
    const int tap = window.dilation == 1 ? offset : offset / window.dilation;
    if (tap * window.dilation == offset) visit(output, tap);
  }
}

/// Each input pixel collects from the windows over it, which needs neither atomics nor a zeroed output.
template <class T, int Width>
__global__ void __launch_bounds__(block_size)
    max_pool_backward(const __grid_constant__ MaxPoolBackward args, std::int64_t packs) {
  const Pooling& shape = args.shape;
  for (std::int64_t pack = first_item(); pack < packs; pack += item_step()) {
    const Place at = place_of(pack * Width, shape.input(), shape.channels);
    auto sum = repeat<Width>(Wide<T>{0});
    const auto collect = [&](std::int64_t pixel, int tap) {
      const std::int64_t from = (((at.image * shape.output().count()) + pixel) * shape.channels) + at.channel;
      const auto winner = has_byte_winners(shape)
                              ? load<int, Width>(static_cast<const std::uint8_t*>(args.winners) + from)
                              : load<int, Width>(static_cast<const std::int32_t*>(args.winners) + from);
      const auto dy = load<Wide<T>, Width>(static_cast<const T*>(args.dy) + from);
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) sum.lanes[lane] += winner.lanes[lane] == tap ? dy.lanes[lane] : 0;
    };
    for_each_window(shape.windows[0], at.pixel[0], [&](int plane, int k) {
      for_each_window(shape.windows[1], at.pixel[1], [&](int row, int i) {
        for_each_window(shape.windows[2], at.pixel[2], [&](int column, int j) {
          collect(shape.output().index(plane, row, column), static_cast<int>(shape.taps().index(k, i, j)));
        });
      });
    });
    if (args.coefficients != nullptr) {
      Coefficients<Wide<T>, Width>{args, at.channel}.apply(
          sum, load<T, Width>(static_cast<const T*>(args.x) + (pack * Width)));
    }
    store(static_cast<T*>(args.dx) + (pack * Width), sum);
  }
}

template <class T>
__global__ void __launch_bounds__(block_size)
    max_pool_select(const __grid_constant__ MaxPoolSelect args, std::int64_t count) {
  for (std::int64_t element = first_item(); element < count; element += item_step()) select_winner<T>(args, element);
}

template <class T>
bool vectorises(const Pooling& shape, const void* a, const void* b, const void* c) {
  return shape.channels % widest<T> == 0 && is_aligned(a) && is_aligned(b) && is_aligned(c);
}

}  // namespace

void launch(const MaxPool& args, const Queue& queue) {
  const Pooling& shape = args.shape;
  const std::int64_t count = shape.batch * shape.output().count() * shape.channels;
  dispatch_real(shape.type, [&]<class T>(T) {
    const bool wide = vectorises<T>(shape, args.x, args.y, args.winners);
    if (wide && halves(shape)) return launch_halving(args, queue);
    const std::int64_t packs = wide ? count / widest<T> : count;
    start("max pooling", wide ? max_pool<T, widest<T>> : max_pool<T, 1>, blocks_for(packs), block_size, queue, args,
          packs);
  });
}

void launch(const MaxPoolBackward& args, const Queue& queue) {
  const Pooling& shape = args.shape;
  const std::int64_t count = shape.batch * shape.input().count() * shape.channels;
  dispatch_real(shape.type, [&]<class T>(T) {
    const bool wide = vectorises<T>(shape, args.dx, args.dy, args.winners);
    if (wide && halves(shape)) return launch_halving(args, queue);
    const std::int64_t packs = wide ? count / widest<T> : count;
    start("max pooling gradient", wide ? max_pool_backward<T, widest<T>> : max_pool_backward<T, 1>, blocks_for(packs),
          block_size, queue, args, packs);
  });
}

void launch(const MaxPoolSelect& args, const Queue& queue) {
  const std::int64_t count = args.shape.batch * args.shape.output().count() * args.shape.channels;
  dispatch_real(args.shape.type, [&]<class T>(T) {
    start("max pooling selection", max_pool_select<T>, blocks_for(count), block_size, queue, args, count);
  });
}

}  // namespace kernels
