#include "device.cuh"
#include "kernels/random.hpp"

namespace kernels {
namespace {

template <class T>
__global__ void __launch_bounds__(block_size) fill_random(const __grid_constant__ Random args) {
  for (std::int64_t i = first_item(); i < args.count; i += item_step())
    static_cast<T*>(args.output)[i] = args.draw<T>(i);
}

}  // namespace

void launch(const Random& args, const Queue& queue) {
  dispatch(args.type,
           [&]<class T>(T) { start("random", fill_random<T>, blocks_for(args.count), block_size, queue, args); });
}

}  // namespace kernels
