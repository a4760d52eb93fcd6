#include "channels.cuh"

namespace kernels {
namespace channels {
namespace {

template <class T>
__global__ void __launch_bounds__(block_size) sum_values(const ChannelStatistics args, float* partials) {
  follow();
  Floats sums[2]{};
  if (own_channel() < args.grid.channels) {
    const Floats origin = load<float, pack>(static_cast<const T*>(args.x) + own_channel());
    sweep<T, true>(
        args.grid, [&](std::int64_t at) { return fetch<T>(args.x, at); },
        [&](std::int64_t, const Pack<T, pack>& x) {
#pragma unroll
          for (int i = 0; i < pack; ++i) {
            const float offset = convert<float>(x.lanes[i]) - origin.lanes[i];
            sums[0].lanes[i] += offset;
            sums[1].lanes[i] += offset * offset;
          }
        });
  }
  store_partials(sums, args.grid, partials);
}

template <class T>
__global__ void __launch_bounds__(block_size)
    finish_statistics(const ChannelStatistics args, const float* partials, int parts) {
  follow();
  const unsigned c = totalled_channel();
  const auto origin = convert<float>(static_cast<const T*>(args.x)[c]);
  double sums[2]{};
  if (total_partials(sums, partials, parts, args.grid)) args.finish<float>(c, origin, sums[0], sums[1]);
}

template <class T>
__global__ void __launch_bounds__(block_size) finish_given_sums(const ChannelStatistics args) {
  // With the mean 32 deviations from zero, the variance has lost 10 of a float's bits: about what a half has left.
  constexpr double most_cancelled = 1024;
  follow();
  const unsigned c = totalled_channel();
  double sums[2]{};
  for (std::int64_t part = 0; part < args.parts; ++part) {
    for (int k = 0; k < 2; ++k) sums[k] += args.sums[(((k * args.parts) + part) * args.grid.channels) + c];
  }
  const double mean = sums[0] / static_cast<double>(args.grid.rows);
  if (__syncthreads_and(sums[0] * mean <= most_cancelled * (sums[1] - (sums[0] * mean))) != 0) {
    if (threadIdx.y == 0) args.finish<float>(c, 0, sums[0], sums[1]);
    return;
  }
  sums[0] = sums[1] = 0;
#pragma unroll 8
  for (std::int64_t row = threadIdx.y; row < args.grid.rows; row += blockDim.y) {
    const double offset = convert<float>(static_cast<const T*>(args.x)[(row * args.grid.channels) + c]) - mean;
    sums[0] += offset;
    sums[1] += offset * offset;
  }
  if (total(sums)) args.finish<float>(c, mean, sums[0], sums[1]);
}

template <class T, bool Adds>
__global__ void __launch_bounds__(block_size) normalise(const ChannelAffine args) {
  follow();
  if (own_channel() >= args.grid.channels) return;
  const Floats scale = own(args.affine, args.grid);
  Floats shift = own(args.affine, args.grid, 1);
  Floats residual_scale = repeat<pack>(1.0F);
  if (Adds && args.residual_affine != nullptr) {
    residual_scale = own(args.residual_affine, args.grid);
    const Floats residual_shift = own(args.residual_affine, args.grid, 1);
#pragma unroll
    for (int i = 0; i < pack; ++i) shift.lanes[i] += residual_shift.lanes[i];
  }

  struct Held {
    Pack<T, pack> x, residual;
  };
  sweep<T, false>(
      args.grid,
      [&](std::int64_t at) { return Held{fetch<T>(args.x, at), Adds ? fetch<T>(args.residual, at) : Pack<T, pack>{}}; },
      [&](std::int64_t at, const Held& held) {
        Floats y;
        unsigned bits = 0;
#pragma unroll
        for (int i = 0; i < pack; ++i) {
          float value = fmaf(convert<float>(held.x.lanes[i]), scale.lanes[i], shift.lanes[i]);
          if (Adds) value += convert<float>(held.residual.lanes[i]) * residual_scale.lanes[i];
          const bool stops = args.relu && value <= 0;
          bits |= stops ? 0U : 1U << i;
          y.lanes[i] = stops ? 0 : value;
        }
        store(static_cast<T*>(args.y) + (at * pack), y);
        if (args.mask != nullptr) args.mask[at] = static_cast<std::uint8_t>(bits);
      });
}

template <class T>
void launch_statistics(const ChannelStatistics& args, const Queue& queue) {
  const dim3 packs = args.grid.channels / pack;
  if (args.sums != nullptr)
    return start_early("channel statistics", finish_given_sums<T>, packs, totalling_block, queue, args);
  auto* const partials = static_cast<float*>(queue.scratch);
  const auto [grid, block] = shape_for<T>(sum_values<T>, args.grid, most_summing_blocks<2>);
  start_early("channel sum", sum_values<T>, grid, block, queue, args, partials);
  start_early("channel statistics", finish_statistics<T>, packs, totalling_block, queue, args, partials,
              static_cast<int>(grid.y));
}

template <class T>
void launch_affine(const ChannelAffine& args, const Queue& queue) {
  const auto kernel = args.residual != nullptr ? normalise<T, true> : normalise<T, false>;
  const auto [grid, block] = shape_for<T>(kernel, args.grid);
  start_early("channel affine", kernel, grid, block, queue, args);
}

}  // namespace
}  // namespace channels

void launch(const ChannelStatistics& args, const Queue& queue) {
  channels::dispatch_narrow_or_float(args.grid.type, [&]<class T>(T) { channels::launch_statistics<T>(args, queue); });
}

void launch(const ChannelAffine& args, const Queue& queue) {
  channels::dispatch_narrow_or_float(args.grid.type, [&]<class T>(T) { channels::launch_affine<T>(args, queue); });
}

}  // namespace kernels
