#include "kernels/space_to_depth.hpp"

#include "cpu/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

template <class T, class From>
void space_to_depth(const kernels::SpaceToDepth& call) {
  constexpr int width = kernels::SpaceToDepth::least_width;
#pragma omp parallel for schedule(static) if (call.count() > parallel_grain)
  for (std::int64_t first = 0; first < call.count(); first += width) {
    T* y = static_cast<T*>(call.y) + first;
    for (const std::int64_t offset : call.sources<width>(first)) {
      *y++ = offset < 0 ? T{0} : kernels::convert<T>(static_cast<const From*>(call.x)[offset]);
    }
  }
}

}  // namespace

template <>
void run(const kernels::SpaceToDepth& call) {
  kernels::dispatch_float(call.y_type, [&]<class T>(T) {
    kernels::dispatch_real(call.x_type, [&]<class From>(From) { space_to_depth<T, From>(call); });
  });
}

}  // namespace autograd::detail::cpu
