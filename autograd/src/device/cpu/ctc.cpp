#include "kernels/ctc.hpp"

#include "device/cpu.hpp"
#include "device/faults.hpp"

namespace autograd::detail::cpu {
namespace {

struct Alone {
  std::int64_t rank = 0;
  std::int64_t size = 1;

  void sync() const {}
};

bool is_large(const kernels::Transcription& problem) {
  return problem.batch * problem.frames * problem.states() > parallel_grain;
}

}  // namespace

template <>
void run(const kernels::Ctc& call) {
  const kernels::Transcription& problem = call.problem;
  kernels::dispatch_float(problem.type, [&]<class T>(T) {
    for (std::int64_t index = 0; index < problem.batch; ++index) {
      if (const kernels::CtcSample<T> sample{problem, index}; !sample.is_valid()) raise(sample.fault());
    }
#pragma omp parallel for schedule(dynamic) if (is_large(problem))
    for (std::int64_t index = 0; index < problem.batch; ++index) {
      static_cast<T*>(call.losses)[index] =
          kernels::CtcSample<T>{problem, index}.forward(Alone{}, static_cast<T*>(call.alphas));
    }
  });
}

template <>
void run(const kernels::CtcBackward& call) {
  const kernels::Transcription& problem = call.problem;
  kernels::dispatch_float(problem.type, [&]<class T>(T) {
#pragma omp parallel for schedule(dynamic) if (is_large(problem))
    for (std::int64_t index = 0; index < problem.batch; ++index) {
      kernels::CtcSample<T>{problem, index}.backward(Alone{}, static_cast<T*>(call.betas));
      for (std::int64_t frame = 0; frame < problem.frames; ++frame) call.differentiate<T>(Alone{}, index, frame);
    }
  });
}

}  // namespace autograd::detail::cpu
