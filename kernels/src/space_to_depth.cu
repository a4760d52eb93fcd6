#include "device.cuh"
#include "kernels/space_to_depth.hpp"

namespace kernels {
namespace {

template <class T, int Width>
__global__ void __launch_bounds__(block_size)
    space_to_depth(const __grid_constant__ SpaceToDepth args, std::int64_t packs) {
  for (std::int64_t pack = first_item(); pack < packs; pack += item_step()) {
    const auto offsets = args.sources<Width>(pack * Width);
    Pack<Wide<T>, Width> values{};
    dispatch(args.x_type, [&]<class From>(From) {
      if constexpr (Real<From>) {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
          values.lanes[lane] =
              convert<Wide<T>>(offsets[lane] < 0 ? From{} : static_cast<const From*>(args.x)[offsets[lane]]);
        }
      }
    });
    store(static_cast<T*>(args.y) + (pack * Width), values);
  }
}

}  // namespace

void launch(const SpaceToDepth& args, const Queue& queue) {
  dispatch_real(args.y_type, [&]<class T>(T) {
    constexpr int least = SpaceToDepth::least_width;
    constexpr int most = std::max(widest<T>, least);
    const bool wide = args.y_sizes[1] % most == 0;
    const std::int64_t packs = args.count() / (wide ? most : least);
    start("space to depth", wide ? space_to_depth<T, most> : space_to_depth<T, least>, blocks_for(packs), block_size,
          queue, args, packs);
  });
}

}  // namespace kernels
