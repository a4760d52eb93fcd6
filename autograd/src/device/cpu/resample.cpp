#include "kernels/resample.hpp"

#include <algorithm>

#include "device/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

template <class T>
void resample(const kernels::Resample& call) {
  const kernels::Resampling& how = call.how;
  const std::int64_t channels = how.shape.channels;
  const std::int64_t sources = how.source().count();
  const std::int64_t targets = how.target().count();
#pragma omp parallel for schedule(static) if (how.shape.batch * (sources + targets) * channels > parallel_grain)
  for (std::int64_t pixel = 0; pixel < how.shape.batch * targets; ++pixel) {
    const T* const image = static_cast<const T*>(call.source) + (pixel / targets * sources * channels);
    T* const sum = static_cast<T*>(call.target) + (pixel * channels);
    std::fill_n(sum, channels, how.empty_sum<T>());
    kernels::for_each_term<T>(how, how.target().pixel(pixel % targets), [&](std::int64_t from, T weight) {
      const T* const x = image + (from * channels);
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) sum[c] += weight * x[c];
    });
  }
}

}  // namespace

template <>
void run(const kernels::Resample& call) {
  kernels::dispatch_float(call.how.shape.type, [&]<class T>(T) { resample<T>(call); });
}

}  // namespace autograd::detail::cpu
