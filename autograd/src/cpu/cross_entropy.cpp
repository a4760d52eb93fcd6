#include <algorithm>
#include <cmath>

#include <span>

#include "core/faults.hpp"
#include "cpu/cpu.hpp"
#include "kernels/cross_entropy.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::CrossEntropy& call) {
  const kernels::Classification& problem = call.problem;
  for (const std::int64_t label : std::span(problem.labels, problem.rows)) {
    if (!problem.counts(label) && label != problem.ignore_index)
      raise({kernels::IndexFault::label, label, problem.classes});
  }
  kernels::dispatch_float(problem.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (problem.rows * problem.classes > parallel_grain)
    for (std::int64_t row = 0; row < problem.rows; ++row) {
      const T* const x = static_cast<const T*>(problem.logits) + (row * problem.classes);
      const T top = *std::max_element(x, x + problem.classes);
      double exponentials = 0;
      double total = 0;
      for (std::int64_t i = 0; i < problem.classes; ++i) {
        exponentials += std::exp(x[i] - top);
        total += x[i] - top;
      }
      const auto log_sum = static_cast<T>(std::log(exponentials));
      const std::int64_t label = problem.labels[row];
      static_cast<T*>(call.losses)[row] =
          problem.counts(label) ? problem.loss(x[label] - top, static_cast<T>(total), log_sum) : 0;
      static_cast<T*>(call.normalizers)[2 * row] = top;
      static_cast<T*>(call.normalizers)[(2 * row) + 1] = log_sum;
    }
  });
}

template <>
void run(const kernels::CrossEntropyBackward& call) {
  const kernels::Classification& problem = call.problem;
  kernels::dispatch_float(problem.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (problem.rows * problem.classes > parallel_grain)
    for (std::int64_t row = 0; row < problem.rows; ++row) {
      const T* const x = static_cast<const T*>(problem.logits) + (row * problem.classes);
      T* const dx = static_cast<T*>(call.dlogits) + (row * problem.classes);
      const T* const normalizer = static_cast<const T*>(call.normalizers) + (2 * row);
      const T dloss = static_cast<const T*>(call.dlosses)[row * call.dlosses_stride];
      const std::int64_t label = problem.labels[row];
      for (std::int64_t i = 0; i < problem.classes; ++i) {
        dx[i] = problem.counts(label) ? dloss * problem.slope(x[i] - normalizer[0] - normalizer[1], i == label) : 0;
      }
    }
  });
}

}  // namespace autograd::detail::cpu
