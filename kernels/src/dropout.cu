#include "device.cuh"
#include "kernels/dropout.hpp"

namespace kernels {
namespace {

template <class T>
constexpr int dropout_width = std::max(widest<T>, Dropout::group);

template <class T>
__global__ void __launch_bounds__(block_size) dropout(const __grid_constant__ Dropout args) {
  constexpr int groups = dropout_width<T> / Dropout::group;
  for (std::int64_t pack = first_item(); pack * dropout_width<T> < args.count; pack += item_step()) {
    if ((pack + 1) * dropout_width<T> > args.count) {
      for (int g = 0; g < groups; ++g) args.apply<T>((pack * groups) + g);
      return;
    }
    auto values = load<Wide<T>, dropout_width<T>>(static_cast<const T*>(args.x) + (pack * dropout_width<T>));
#pragma unroll
    for (int g = 0; g < groups; ++g) {
      const auto mask = args.factors<Wide<T>>((pack * groups) + g);
#pragma unroll
      for (int i = 0; i < Dropout::group; ++i) values.lanes[(g * Dropout::group) + i] *= mask[i];
    }
    store(static_cast<T*>(args.y) + (pack * dropout_width<T>), values);
  }
}

__global__ void __launch_bounds__(block_size) dropout_mask(const __grid_constant__ Dropout args) {
  for (std::int64_t byte = first_item(); byte < args.count; byte += item_step()) args.mask(byte);
}

}  // namespace

void launch(const Dropout& args, const Queue& queue) {
  if (args.type == Type::uint8) return start("dropout", dropout_mask, blocks_for(args.count), block_size, queue, args);
  dispatch_real(args.type, [&]<class T>(T) {
    start("dropout", dropout<T>, blocks_for(ceil_div(args.count, dropout_width<T>)), block_size, queue, args);
  });
}

}  // namespace kernels
