#include "kernels/scan.hpp"

#include <vector>

#include "device/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

template <class T, class Sum>
void scan(const kernels::Scan& call) {
#pragma omp parallel for schedule(static) if (call.outer * call.length * call.inner > parallel_grain)
  for (std::int64_t outer = 0; outer < call.outer; ++outer) {
    std::vector<Sum> sums(call.inner);
    std::int64_t at = outer * call.length * call.inner;
    for (std::int64_t i = 0; i < call.length; ++i) {
      for (Sum& sum : sums) {
        sum += static_cast<const T*>(call.input)[at];
        static_cast<T*>(call.output)[at++] = static_cast<T>(sum);
      }
    }
  }
}

}  // namespace

template <>
void run(const kernels::Scan& call) {
  if (call.type == kernels::Type::int64) return scan<std::int64_t, std::int64_t>(call);
  // A long sum taken in order would lose too much in float.
  kernels::dispatch_float(call.type, [&]<class T>(T) { scan<T, double>(call); });
}

}  // namespace autograd::detail::cpu
