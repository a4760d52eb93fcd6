#include <cuda_pipeline.h>

#include <numbers>

#include "kernels/cross_entropy_step.hpp"
#include "rows.cuh"

namespace kernels {
namespace {

constexpr int logits_width = 8;

/// `__expf` without its three instructions for results below 2^-126, which this kernel has no time for.
__device__ __forceinline__ float flushed_exp(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * std::numbers::log2e_v<float>));
  return result;
}

/// A block takes a row. Each thread keeps its own aligned packs in shared memory, and perhaps one of the elements at
/// the row's two ends in a register, so the gradient can overwrite the logits.
template <class T>
__global__ void __launch_bounds__(largest_team, 2)
    cross_entropy_step(const __grid_constant__ CrossEntropyStep args, IndexFault* fault) {
  extern __shared__ uint4 kept[];
  const Classification& problem = args.forward.problem;
  const std::int64_t row = blockIdx.x;
  const std::int64_t first = problem.start(row);
  const T* const logits = static_cast<const T*>(problem.logits) + first;
  const auto classes = static_cast<int>(problem.classes);
  const int head = min(static_cast<int>(-first & (logits_width - 1)), classes);
  const int packs = (classes - head) / logits_width;
  const int member = threadIdx.x;

  for (int i = member; i < packs; i += largest_team) {
    __pipeline_memcpy_async(&kept[i], logits + head + (i * logits_width), sizeof(uint4));
  }
  __pipeline_commit();
  const int end_column = member < head ? member : member + (packs * logits_width);
  const auto end = end_column < classes ? load<float, 1>(logits + end_column) : Pack<float, 1>{};
  auto rule = args.backward.row<T>(row, {});
  __pipeline_wait_prior(0);

  const auto each = [&](const auto& visit) {
    for (int i = member; i < packs; i += largest_team) {
      visit(head + (i * logits_width), load<float, logits_width>(reinterpret_cast<const T*>(&kept[i])));
    }
    if (end_column < classes) visit(end_column, end);
  };

  constexpr float lowest = std::numeric_limits<float>::lowest();
  float top = lowest;
  each([&](int /*column*/, const auto& values) {
#pragma unroll
    for (const float x : values.lanes) top = fmaxf(top, x);
  });
  top = across_team(Pack<float, 1>{{top}}, lowest, [](float a, float b) { return fmaxf(a, b); }).lanes[0];

  Pack<float, 2> sums{};
  each([&](int /*column*/, const auto& values) {
#pragma unroll
    for (const float x : values.lanes) {
      sums.lanes[0] += flushed_exp(x - top);
      sums.lanes[1] += x - top;
    }
  });
  sums = across_team(sums, 0.0F, std::plus<float>{});
  rule.normalizer = {top, logf(sums.lanes[0])};

  if (member == 0) {
    const std::int64_t label = problem.labels[row];
    if (!problem.counts(label) && label != problem.ignore_index) {
      report(fault, problem.fault_source(), label, problem.classes);
    }
    args.forward.finish<T>(row, label, rule.normalizer, sums.lanes[1]);
  }
  // That has read the label's logit.
  __syncthreads();

  const auto label = static_cast<int>(rule.label);
  each([&]<int Width>(int column, Pack<float, Width> values) {
    if (label >= 0 && (label < column || label >= column + Width)) {
#pragma unroll
      for (float& x : values.lanes) x = rule.scale * (flushed_exp(x - top - rule.normalizer.log_sum) - rule.off_label);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i) values.lanes[i] = rule.gradient(values.lanes[i], i == label - column);
    }
    store(static_cast<T*>(args.backward.dlogits) + first + column, values);
  });
}

/// The dynamic shared memory that a block can have, with room left for its static part.
std::int64_t shared_memory_limit() {
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return bytes - 1024;
}

}  // namespace

void launch(const CrossEntropyStep& args, const Queue& queue) {
  constexpr const char* name = "cross-entropy step";
  const Classification& problem = args.forward.problem;
  const std::int64_t bytes = problem.classes / logits_width * sizeof(uint4);
  const std::int64_t limit = shared_memory_limit();
  if (bytes > limit || problem.rows == 0 || problem.rows > INT32_MAX) {
    launch(args.forward, queue);
    return launch(args.backward, queue);
  }
  const auto kernel = problem.type == Type::float16 ? cross_entropy_step<Half> : cross_entropy_step<BFloat16>;
  check_launch(name, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
  check_launch(name, cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                          cudaSharedmemCarveoutMaxShared));
  const cudaLaunchConfig_t config{dim3(problem.rows), largest_team, static_cast<std::size_t>(bytes),
                                  queue.stream,       nullptr,      0};
  check_launch(name, cudaLaunchKernelEx(&config, kernel, args, queue.fault));
}

}  // namespace kernels
