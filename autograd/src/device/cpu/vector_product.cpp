#include "device/cpu/vector_product.hpp"

#include <omp.h>

#include <algorithm>
#include <array>

#include "base/layout.hpp"
#include "device/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

/// Eight lines of weights at a time keep as many streams from memory going. Past the last one, it is repeated.
template <class T>
std::array<const T*, 8> lines_from(const MatmulCall& call, std::int64_t first, std::int64_t end) {
  std::array<const T*, 8> lines{};
  for (const T*& line : lines)
    line = static_cast<const T*>(call.b) + (std::min(first++, end - 1) * call.problem.b.leading);
  return lines;
}

template <class T>
void add_columns(const MatmulCall& call, const float* x, float* sums, std::int64_t first, std::int64_t end) {
  const auto wide = [](T weight) { return kernels::convert<float>(weight); };
  const std::int64_t k = call.problem.k;
  for (std::int64_t j = first; call.problem.b.column_major && j < end; j += 8) {
    const std::array<const T*, 8> w = lines_from<T>(call, j, end);
    // OpenMP reduces only plain variables in registers.
    float a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0;  // NOLINT(readability-isolate-declaration)
#pragma omp simd reduction(+ : a, b, c, d, e, f, g, h)
    for (std::int64_t i = 0; i < k; ++i) {
      a += x[i] * wide(w[0][i]), b += x[i] * wide(w[1][i]), c += x[i] * wide(w[2][i]), d += x[i] * wide(w[3][i]);
      e += x[i] * wide(w[4][i]), f += x[i] * wide(w[5][i]), g += x[i] * wide(w[6][i]), h += x[i] * wide(w[7][i]);
    }
    const std::array found{a, b, c, d, e, f, g, h};
    for (std::int64_t i = j; i < std::min(j + 8, end); ++i) sums[i] += found[i - j];
  }
  for (std::int64_t i = 0; !call.problem.b.column_major && i < k; i += k - i >= 8 ? 8 : 1) {
    const std::array<const T*, 8> w = lines_from<T>(call, i, k);
    const float* const v = x + i;
    if (k - i < 8) {
      for (std::int64_t j = first; j < end; ++j) sums[j] += v[0] * wide(w[0][j]);
      continue;
    }
#pragma omp simd
    for (std::int64_t j = first; j < end; ++j) {
      sums[j] += (v[0] * wide(w[0][j])) + (v[1] * wide(w[1][j])) + (v[2] * wide(w[2][j])) + (v[3] * wide(w[3][j])) +
                 (v[4] * wide(w[4][j])) + (v[5] * wide(w[5][j])) + (v[6] * wide(w[6][j])) + (v[7] * wide(w[7][j]));
    }
  }
}

[[gnu::flatten]] void add_part(const MatmulCall& call, const float* x, float* sums, std::int64_t first,
                               std::int64_t end) {
  kernels::dispatch_real(kernel_type(call.problem.dtype), [&]<class T>(T) {
    if constexpr (sizeof(T) <= sizeof(float)) add_columns<T>(call, x, sums, first, end);
  });
}

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx2,fma,f16c")]] void add_part_by_avx2(const MatmulCall& call, const float* x,
                                                                     float* sums, std::int64_t first,
                                                                     std::int64_t end) {
  add_part(call, x, sums, first, end);
}
#endif

}  // namespace

void add_vector_product(const MatmulCall& call, const float* x, float* sums) {
  auto* add = add_part;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) add = add_part_by_avx2;
#endif
  const std::int64_t n = call.problem.n;
#pragma omp parallel if (n * call.problem.k > parallel_grain)
  {
    const std::int64_t share = kernels::ceil_div(n, 16 * std::int64_t{omp_get_num_threads()}) * 16;
    const std::int64_t first = share * omp_get_thread_num();
    add(call, x, sums, first, std::min(first + share, n));
  }
}

}  // namespace autograd::detail::cpu
