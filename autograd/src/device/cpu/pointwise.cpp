// Works through the innermost dimension in strips that fit the first-level cache: convert the operands, compute, and
// convert the result. So each function and each conversion is one plain loop, compiled once.
#include <algorithm>
#include <array>

#include "device/cpu.hpp"
#include "kernels/pointwise.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::Pointwise;

constexpr std::int64_t strip = 1024;

template <class T>
using Strip = std::array<T, strip>;

template <class To, class From>
void convert_strided(To* target, std::int64_t target_stride, const From* source, std::int64_t source_stride,
                     std::int64_t count) {
  if (target_stride == 1 && source_stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) target[i] = kernels::convert<To>(source[i]);
  } else {
    for (std::int64_t i = 0; i < count; ++i)
      target[i * target_stride] = kernels::convert<To>(source[i * source_stride]);
  }
}

template <class T>
const T* read(const Pointwise::Input& input, kernels::Type compute, std::int64_t offset, std::int64_t count,
              Strip<T>& buffer) {
  if (input.type == compute && input.strides[0] == 1) return static_cast<const T*>(input.data) + offset;
  kernels::dispatch(input.type, [&]<class Stored>(Stored) {
    convert_strided(buffer.data(), 1, static_cast<const Stored*>(input.data) + offset, input.strides[0], count);
  });
  return buffer.data();
}

template <class T>
void compute(kernels::Function function, T* y, const T* a, const T* b, const T* c, std::int64_t count) {
  kernels::dispatch(function, [=]<class F>(F) {
    if constexpr (kernels::Real<T> || F::info.takes_integers()) {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        y[i] = F::at(a[i], F::info.arity > 1 ? b[i] : T{}, F::info.arity > 2 ? c[i] : T{});
      }
    }
  });
}

template <class T>
void run_strips(const Pointwise& call, std::int64_t first, std::int64_t last) {
  const int arity = kernels::info(call.function).arity;
  const std::int64_t strips_in_row = kernels::ceil_div(call.sizes[0], strip);
  const bool writes_directly = call.output.type == call.compute && call.output.strides[0] == 1;
  std::array<Strip<T>, Pointwise::max_arity + 1> buffers;
  for (int k = 0; k < arity; ++k) {
    if (call.inputs[k].data == nullptr)
      std::fill_n(buffers[k].begin(), std::min(strip, call.sizes[0]), call.inputs[k].constant<T>());
  }

  for (std::int64_t s = first; s < last; ++s) {
    Pointwise::Extents position{s % strips_in_row * strip};
    std::int64_t rest = s / strips_in_row;
    for (int d = 1; d < call.rank; rest /= call.sizes[d++]) position[d] = rest % call.sizes[d];
    const auto offset = [&](const Pointwise::Extents& strides) {
      std::int64_t sum = 0;
      for (int d = 0; d < call.rank; ++d) sum += position[d] * strides[d];
      return sum;
    };
    const std::int64_t count = std::min(strip, call.sizes[0] - position[0]);

    std::array<const T*, Pointwise::max_arity> x{};
    for (int k = 0; k < arity; ++k) {
      const Pointwise::Input& input = call.inputs[k];
      x[k] = input.data == nullptr ? buffers[k].data()
                                   : read(input, call.compute, offset(input.strides), count, buffers[k]);
    }
    const std::int64_t at = offset(call.output.strides);
    T* const y = writes_directly ? static_cast<T*>(call.output.data) + at : buffers.back().data();
    compute(call.function, y, x[0], x[1], x[2], count);
    if (writes_directly) continue;
    kernels::dispatch(call.output.type, [&]<class Stored>(Stored) {
      convert_strided(static_cast<Stored*>(call.output.data) + at, call.output.strides[0], y, 1, count);
    });
  }
}

#ifdef __x86_64__
// Without FMA, so that the results are the same on every processor.
[[gnu::flatten, gnu::target("avx2")]] void run_floats_by_avx2(const Pointwise& call, std::int64_t first,
                                                              std::int64_t last) {
  run_strips<float>(call, first, last);
}
#endif

template <class T>
void run_as(const Pointwise& call) {
  const std::int64_t strips = call.count() / call.sizes[0] * kernels::ceil_div(call.sizes[0], strip);
  auto* run_some = run_strips<T>;
#ifdef __x86_64__
  if (std::is_same_v<T, float> && __builtin_cpu_supports("avx2")) run_some = run_floats_by_avx2;
#endif
  if (call.count() <= parallel_grain) return run_some(call, 0, strips);
  const std::int64_t per_task = kernels::ceil_div(parallel_grain, std::min(strip, call.sizes[0]));
#pragma omp parallel for schedule(static)
  for (std::int64_t first = 0; first < strips; first += per_task)
    run_some(call, first, std::min(first + per_task, strips));
}

}  // namespace

template <>
void run(const Pointwise& call) {
  if (call.compute == kernels::Type::int64) return run_as<std::int64_t>(call);
  kernels::dispatch_float(call.compute, [&]<class T>(T) { run_as<T>(call); });
}

}  // namespace autograd::detail::cpu
