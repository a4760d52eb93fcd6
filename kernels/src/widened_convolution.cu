#include "kernels/widened_convolution.hpp"

#include "device.cuh"

namespace kernels {
namespace {

/// Each thread looks at one pixel, and its warp shares the channels of any that is suspect.
template <class T>
__global__ void __launch_bounds__(block_size) mend_convolution(const __grid_constant__ MendConvolution args) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  for (std::int64_t first = first_item() - lane; first < args.pixels(); first += item_step()) {
    const bool is_suspect = first + lane < args.pixels() && args.is_suspect<T>(first + lane);
    for (unsigned suspects = __ballot_sync(~0U, is_suspect); suspects != 0; suspects &= suspects - 1) {
      for (std::int64_t k = lane; k < args.y_sizes[1]; k += 32) args.mend<T>(first + __ffs(suspects) - 1, k);
    }
  }
}

}  // namespace

void launch(const MendConvolution& args, const Queue& queue) {
  dispatch_real(args.filters.y_type, [&]<class T>(T) {
    start("mend convolution", mend_convolution<T>, blocks_for(args.pixels()), block_size, queue, args);
  });
}

}  // namespace kernels
