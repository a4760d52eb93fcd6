#include "kernels/dropout.hpp"
#include "device/cpu.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::Dropout& call) {
  const std::int64_t groups = kernels::ceil_div(call.count, kernels::Dropout::group);
  kernels::dispatch_real(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count > parallel_grain)
    for (std::int64_t group = 0; group < groups; ++group) call.apply<T>(group);
  });
}

}  // namespace autograd::detail::cpu
