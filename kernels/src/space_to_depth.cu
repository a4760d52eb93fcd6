#include "device.cuh"
#include "kernels/space_to_depth.hpp"

namespace kernels {
namespace {

constexpr int depth_pack = SpaceToDepth::pack;

/// Each thread writes one pack in each of `strip` rows, since finding its sources costs more than moving them.
template <class T>
__global__ void __launch_bounds__(block_size)
    space_to_depth(const __grid_constant__ SpaceToDepth args, int strip, std::int64_t items) {
  const std::int64_t channels = args.y_sizes[1];
  const auto rows = static_cast<int>(args.y_sizes[2]);
  const std::int64_t length = args.y_sizes[3] * channels;
  const std::int64_t strips = ceil_div(rows, strip);
  for (std::int64_t item = first_item(); item < items; item += item_step()) {
    const std::int64_t element = item * depth_pack % length;
    const std::int64_t image = item * depth_pack / length / strips;
    const auto first = static_cast<int>(item * depth_pack / length % strips) * strip;
    SpaceToDepth::Source sources[depth_pack];
#pragma unroll
    for (int lane = 0; lane < depth_pack; ++lane) {
      sources[lane] =
          args.source(image, static_cast<int>(element / channels), static_cast<int>(element % channels) + lane);
    }
    dispatch(args.x_type, [&]<class From>(From) {
      if constexpr (Real<From>) {
#pragma unroll 1
        for (int row = first; row < min(first + strip, rows); ++row) {
          Pack<From, depth_pack> values;
#pragma unroll
          for (int lane = 0; lane < depth_pack; ++lane) values.lanes[lane] = args.read<From>(sources[lane], row);
          store(static_cast<T*>(args.y) + (((image * rows) + row) * length) + element, values);
        }
      }
    });
  }
}

}  // namespace

void launch(const SpaceToDepth& args, const Queue& queue) {
  constexpr std::int64_t busy_threads = 1 << 19;
  constexpr std::int64_t longest_strip = 8;
  const auto& [images, channels, rows, columns] = args.y_sizes;
  const std::int64_t packs = images * columns * channels / depth_pack;
  const auto strip = static_cast<int>(std::clamp<std::int64_t>(packs * rows / busy_threads, 1, longest_strip));
  const std::int64_t items = packs * ceil_div(rows, strip);
  dispatch_real(args.y_type, [&]<class T>(T) {
    start("space to depth", space_to_depth<T>, blocks_for(items), block_size, queue, args, strip, items);
  });
}

}  // namespace kernels
