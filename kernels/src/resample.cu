#include "device.cuh"
#include "kernels/resample.hpp"

namespace kernels {
namespace {

/// The images that share a thread. Finding the terms costs more than moving them, and they are the same in every image.
constexpr int together = 4;

template <class T, int Width>
__global__ void __launch_bounds__(block_size) resample(const __grid_constant__ Resample args, std::int64_t items) {
  const Resampling& how = args.how;
  const std::int64_t channels = how.shape.channels;
  const std::int64_t source_size = how.source().count() * channels;
  const std::int64_t target_size = how.target().count() * channels;
  for (std::int64_t item = first_item(); item < items; item += item_step()) {
    const std::int64_t first_image = item * Width / target_size * together;
    const std::int64_t element = item * Width % target_size;
    const std::int64_t images = how.shape.batch - first_image;
    const T* const source = static_cast<const T*>(args.source) + (first_image * source_size) + (element % channels);

    Pack<Wide<T>, Width> sums[together];
#pragma unroll
    for (auto& sum : sums) sum = repeat<Width>(how.empty_sum<Wide<T>>());
    for_each_term<Wide<T>>(how, how.target().pixel(element / channels), [&](std::int64_t pixel, Wide<T> weight) {
#pragma unroll
      for (int image = 0; image < together; ++image) {
        // Past the batch's end it reads the first image again, so that no branch separates the loads.
        const auto x = load<Wide<T>, Width>(source + (image < images ? image * source_size : 0) + (pixel * channels));
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) sums[image].lanes[lane] += weight * x.lanes[lane];
      }
    });
#pragma unroll
    for (int image = 0; image < together; ++image) {
      if (image < images)
        store(static_cast<T*>(args.target) + ((first_image + image) * target_size) + element, sums[image]);
    }
  }
}

/// The threads that share the pixels of one pack of channels in a global average.
constexpr int sharers = block_size / warp_size;

/// The mean of whole images, or its transpose. A block's x runs along the packs of the means, and its y along the
/// pixels.
template <class T>
__global__ void __launch_bounds__(block_size)
    global_average(const __grid_constant__ Resample args, std::int64_t pixels) {
  constexpr int width = widest<T>;
  const std::int64_t channels = args.how.shape.channels;
  const std::int64_t element = ((std::int64_t{blockIdx.x} * warp_size) + threadIdx.x) * width;
  const bool active = element < args.how.shape.batch * channels;
  const std::int64_t first = (element / channels * pixels * channels) + (element % channels);
  const T* const source = static_cast<const T*>(args.source);
  T* const target = static_cast<T*>(args.target);
  const auto divided = [&](Pack<Wide<T>, width> values) {
#pragma unroll
    for (int lane = 0; lane < width; ++lane) values.lanes[lane] *= 1 / static_cast<Wide<T>>(pixels);
    return values;
  };

  if (args.how.transposed) {
    if (!active) return;
    const auto share = divided(load<Wide<T>, width>(source + element));
    for (std::int64_t pixel = threadIdx.y; pixel < pixels; pixel += sharers)
      store(target + first + (pixel * channels), share);
    return;
  }

  __shared__ Pack<Wide<T>, width> partial[sharers][warp_size];
  Pack<Wide<T>, width> sum{};
  const auto add = [&](const auto& values) {
#pragma unroll
    for (int lane = 0; lane < width; ++lane) sum.lanes[lane] += convert<Wide<T>>(values.lanes[lane]);
  };
  constexpr int in_flight = 8;
  for (std::int64_t base = threadIdx.y; base < (active ? pixels : 0); base += in_flight * sharers) {
    Pack<T, width> held[in_flight]{};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const std::int64_t pixel = base + (i * sharers);
      if (pixel < pixels) held[i] = load<T, width>(source + first + (pixel * channels));
    }
#pragma unroll
    for (const Pack<T, width>& values : held) add(values);
  }
  partial[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (!active || threadIdx.y != 0) return;
  for (int other = 1; other < sharers; ++other) add(partial[other][threadIdx.x]);
  store(target + element, divided(sum));
}

bool is_global_average(const Resampling& how) {
  const auto covers_all = [](const Window& window) {
    return window.output == 1 && window.padding == 0 && window.size == window.input;
  };
  return (how.rule == Resampling::Rule::mean || how.rule == Resampling::Rule::padded_mean) &&
         std::ranges::all_of(how.shape.windows, covers_all);
}

}  // namespace

void launch(const Resample& args, const Queue& queue) {
  const Pooling& shape = args.how.shape;
  dispatch_real(shape.type, [&]<class T>(T) {
    const bool wide = shape.channels % widest<T> == 0 && is_aligned(args.source) && is_aligned(args.target);
    const std::int64_t packs = wide ? shape.channels / widest<T> : shape.channels;
    if (wide && is_global_average(args.how)) {
      return start("global average", global_average<T>, ceil_div(shape.batch * packs, warp_size), {warp_size, sharers},
                   queue, args, shape.input().count());
    }
    const std::int64_t items = ceil_div(shape.batch, together) * args.how.target().count() * packs;
    start("resampling", wide ? resample<T, widest<T>> : resample<T, 1>, blocks_for(items), block_size, queue, args,
          items);
  });
}

}  // namespace kernels
