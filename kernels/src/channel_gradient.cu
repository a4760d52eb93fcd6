#include "channels.cuh"

namespace kernels {
namespace channels {
namespace {

template <class T>
struct Incoming {
  Pack<T, pack> dy, x, addend;
  unsigned bits;

  __device__ bool passes(int lane) const { return ((bits >> lane) & 1U) != 0; }
};

template <class T, class Args>
__device__ __forceinline__ Incoming<T> incoming(const Args& args, std::int64_t at) {
  return {fetch<T>(args.dy, at), fetch<T>(args.x, at), {}, args.mask != nullptr ? args.mask[at] : 0xffU};
}

template <class T, bool Adds>
__global__ void __launch_bounds__(block_size) sum_gradients(const ChannelGradientSums args, float* partials) {
  follow();
  Floats sum{};
  Floats dot{};
  if (own_channel() < args.grid.channels) {
    const Floats mean = own(args.mean, args.grid);
    sweep<T, true>(
        args.grid,
        [&](std::int64_t at) {
          Incoming<T> held = incoming<T>(args, at);
          if (Adds) held.addend = fetch<T>(args.addend, at);
          return held;
        },
        [&](std::int64_t at, const Incoming<T>& held) {
          Floats g;
#pragma unroll
          for (int i = 0; i < pack; ++i) {
            auto value = convert<float>(held.dy.lanes[i]);
            // The sums are of g as it is stored, so that dx sums to zero.
            if (Adds) value = convert<float>(convert<T>(value + convert<float>(held.addend.lanes[i])));
            g.lanes[i] = held.passes(i) ? value : 0;
            sum.lanes[i] += g.lanes[i];
            dot.lanes[i] += g.lanes[i] * (convert<float>(held.x.lanes[i]) - mean.lanes[i]);
          }
          if (args.g != nullptr) store(static_cast<T*>(args.g) + (at * pack), g);
        });
  }
  store_partials(sum, dot, args.grid, partials);
}

__global__ void __launch_bounds__(block_size)
    finish_gradients(const ChannelGradientSums args, const float* partials, int parts) {
  follow();
  total_partials(partials, parts, args.grid,
                 [&](unsigned c, double sum, double dot) { args.finish<float>(c, sum, dot); });
}

template <class T, bool Repeats>
__global__ void __launch_bounds__(block_size) input_gradient(const ChannelGradient args) {
  follow();
  if (own_channel() >= args.grid.channels) return;
  const Floats of_g = own(args.coefficients, args.grid);
  const Floats of_x = own(args.coefficients, args.grid, 1);
  const Floats constant = own(args.coefficients, args.grid, 2);
  const Floats scale = Repeats ? own(args.affine, args.grid) : Floats{};
  const Floats shift = Repeats ? own(args.affine, args.grid, 1) : Floats{};
  sweep<T, false>(
      args.grid, [&](std::int64_t at) { return incoming<T>(args, at); },
      [&](std::int64_t at, const Incoming<T>& held) {
        Floats dx;
        Floats y;
#pragma unroll
        for (int i = 0; i < pack; ++i) {
          const auto x = convert<float>(held.x.lanes[i]);
          const float g = held.passes(i) ? convert<float>(held.dy.lanes[i]) : 0;
          dx.lanes[i] = (g * of_g.lanes[i]) + ((x * of_x.lanes[i]) + constant.lanes[i]);
          const float value = (x * scale.lanes[i]) + shift.lanes[i];
          y.lanes[i] = value <= 0 ? 0 : value;
        }
        store(static_cast<T*>(args.dx) + (at * pack), dx);
        if (Repeats) store(static_cast<T*>(args.y) + (at * pack), y);
      });
}

}  // namespace
}  // namespace channels

void launch(const ChannelGradientSums& args, const Queue& queue) {
  using namespace channels;
  dispatch_narrow_or_float(args.grid.type, [&]<class T>(T) {
    auto* const partials = static_cast<float*>(queue.scratch);
    const auto kernel = args.addend != nullptr ? sum_gradients<T, true> : sum_gradients<T, false>;
    const auto [grid, block] = shape_for<T>(kernel, args.grid, most_summing_blocks);
    start_early("channel gradient sum", kernel, grid, block, queue, args, partials);
    start_early("channel gradient total", finish_gradients, args.grid.channels / pack, totalling_block, queue, args,
                partials, static_cast<int>(grid.y));
  });
}

void launch(const ChannelGradient& args, const Queue& queue) {
  using namespace channels;
  dispatch_narrow_or_float(args.grid.type, [&]<class T>(T) {
    const auto kernel = args.affine != nullptr ? input_gradient<T, true> : input_gradient<T, false>;
    const auto [grid, block] = shape_for<T>(kernel, args.grid);
    start_early("channel gradient", kernel, grid, block, queue, args);
  });
}

}  // namespace kernels
