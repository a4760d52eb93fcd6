#include "channels.cuh"

namespace kernels {
namespace channels {
namespace {

/// For `Width` channels from `c` on, the median of three values, which few outliers can move far from the mean. The
/// rows are at irrational shares of all, so as not to be one pixel of three images.
template <int Width, class T>
__device__ __forceinline__ Pack<float, Width> origin_of(const ChannelStatistics& args, unsigned c) {
  const auto sample = [&](std::int64_t share) {
    const std::int64_t row = (args.grid.rows * share) >> 20;
    return load<float, Width>(static_cast<const T*>(args.x) + (row * args.grid.channels) + c);
  };
  Pack<float, Width> median = sample(247535);
  const Pack<float, Width> second = sample(648056);
  const Pack<float, Width> third = sample(895591);
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    const float first = median.lanes[i];
    median.lanes[i] = fmaxf(fminf(first, second.lanes[i]), fminf(fmaxf(first, second.lanes[i]), third.lanes[i]));
  }
  return median;
}

template <class T>
__global__ void __launch_bounds__(block_size) sum_values(const ChannelStatistics args, float* partials) {
  follow();
  Floats sums[2]{};
  if (own_channel() < args.grid.channels) {
    const Floats origin = origin_of<pack, T>(args, own_channel());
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

/// Writes this thread's channel from float sums about `origin`, which the first thread of each channel has. If those
/// overflowed or have lost the variance, which is rare, the block sums its channels again, in double and about the
/// mean.
template <class T>
__device__ __forceinline__ void conclude(const ChannelStatistics& args, double origin, double (&sums)[2]) {
  // With the mean 32 deviations from the origin, the variance has lost 10 of a float's bits: about what a half has
  // left.
  constexpr double most_cancelled = Narrow<T> ? 1024 : 256;
  const unsigned c = totalled_channel();
  const bool leads = threadIdx.y == 0;
  const double drift = sums[0] / static_cast<double>(args.grid.rows);
  const bool is_sound = isfinite(sums[1]) && sums[0] * drift <= most_cancelled * (sums[1] - (sums[0] * drift));
  __shared__ double means[pack];
  if (leads) means[threadIdx.x] = origin + (isfinite(drift) ? drift : 0);
  if (__syncthreads_and(!leads || is_sound) == 0) {
    origin = means[threadIdx.x];
    sums[0] = sums[1] = 0;
#pragma unroll 8
    for (std::int64_t row = threadIdx.y; row < args.grid.rows; row += blockDim.y) {
      const double offset = convert<float>(static_cast<const T*>(args.x)[(row * args.grid.channels) + c]) - origin;
      sums[0] += offset;
      sums[1] += offset * offset;
    }
    total(sums);
  }
  if (leads) args.finish<float>(c, origin, sums[0], sums[1]);
}

template <class T>
__global__ void __launch_bounds__(block_size)
    finish_statistics(const ChannelStatistics args, const float* partials, int parts) {
  follow();
  const float origin = origin_of<1, T>(args, totalled_channel()).lanes[0];
  double sums[2]{};
  total_partials(sums, partials, parts, args.grid);
  conclude<T>(args, origin, sums);
}

template <class T>
__global__ void __launch_bounds__(block_size) finish_given_sums(const ChannelStatistics args) {
  follow();
  double sums[2]{};
  for (std::int64_t part = 0; part < args.parts; ++part) {
    for (int k = 0; k < 2; ++k)
      sums[k] += args.sums[(((k * args.parts) + part) * args.grid.channels) + totalled_channel()];
  }
  conclude<T>(args, 0, sums);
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
