#include <cmath>
#include <limits>
#include <span>

#include "device/cpu.hpp"
#include "device/faults.hpp"
#include "kernels/cross_entropy_step.hpp"

namespace autograd::detail::cpu {

using kernels::convert;

template <>
void run(const kernels::CrossEntropy& call) {
  const kernels::Classification& problem = call.problem;
  for (const std::int64_t label : std::span(problem.labels, problem.rows)) {
    if (!problem.counts(label) && label != problem.ignore_index)
      raise({problem.fault_source(), label, problem.classes});
  }
  kernels::dispatch_real(problem.type, [&]<class T>(T) {
    using W = kernels::Wide<T>;
#pragma omp parallel for schedule(static) if (problem.rows * problem.classes > parallel_grain)
    for (std::int64_t row = 0; row < problem.rows; ++row) {
      if (problem.normalized) {
        call.finish<T>(row, problem.labels[row], {}, W{0});
        continue;
      }
      const std::span logits(static_cast<const T*>(problem.logits) + problem.start(row), problem.classes);
      W top = std::numeric_limits<W>::lowest();
      for (const T x : logits) top = convert<W>(x) > top ? convert<W>(x) : top;
      double exponentials = 0;
      double total = 0;
      for (const T x : logits) {
        exponentials += std::exp(convert<W>(x) - top);
        total += convert<W>(x) - top;
      }
      call.finish<T>(row, problem.labels[row], {top, static_cast<W>(std::log(exponentials))}, static_cast<W>(total));
    }
  });
}

template <>
void run(const kernels::CrossEntropyBackward& call) {
  const kernels::Classification& problem = call.problem;
  kernels::dispatch_real(problem.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (problem.rows * problem.classes > parallel_grain)
    for (std::int64_t index = 0; index < problem.rows; ++index) {
      const T* const x = static_cast<const T*>(problem.logits) + problem.start(index);
      T* const dx = static_cast<T*>(call.dlogits) + problem.start(index);
      const auto row = call.row<T>(index);
      for (std::int64_t i = 0; i < problem.classes; ++i) {
        dx[i] = convert<T>(row.gradient(convert<kernels::Wide<T>>(x[i]), i == row.label));
      }
    }
  });
}

template <>
void run(const kernels::CrossEntropyStep& call) {
  run(call.forward);
  run(call.backward);
}

}  // namespace autograd::detail::cpu
