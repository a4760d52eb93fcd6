// Kernels that are one loop over a rule which kernels/ defines for both devices.
#include "device/cpu.hpp"
#include "kernels/random.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::Random& call) {
  kernels::dispatch(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count > parallel_grain)
    for (std::int64_t i = 0; i < call.count; ++i) static_cast<T*>(call.output)[i] = call.draw<T>(i);
  });
}

}  // namespace autograd::detail::cpu
