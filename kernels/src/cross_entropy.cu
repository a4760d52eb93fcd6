#include <limits>

#include "device.cuh"
#include "kernels/cross_entropy.hpp"

namespace kernels {
namespace {

constexpr int rows_per_block = block_size / warp_size;

template <class T, class Combine>
__device__ T across_warp(T value, Combine combine) {
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  return value;
}

/// One warp a row.
template <class T>
__global__ void __launch_bounds__(block_size)
    cross_entropy(const __grid_constant__ CrossEntropy args, IndexFault* fault) {
  const Classification& problem = args.problem;
  const int lane = threadIdx.x % warp_size;
  for (std::int64_t row = first_item() / warp_size; row < problem.rows; row += item_step() / warp_size) {
    const T* x = static_cast<const T*>(problem.logits) + (row * problem.classes);
    T top = -std::numeric_limits<T>::infinity();
    for (std::int64_t i = lane; i < problem.classes; i += warp_size) top = fmax(top, x[i]);
    top = across_warp(top, [](T a, T b) { return fmax(a, b); });

    T exponentials = 0;
    T total = 0;
    for (std::int64_t i = lane; i < problem.classes; i += warp_size) {
      exponentials += exp(x[i] - top);
      total += x[i] - top;
    }
    const auto plus = [](T a, T b) { return a + b; };
    const T log_sum = log(across_warp(exponentials, plus));
    total = across_warp(total, plus);
    if (lane != 0) continue;

    const std::int64_t label = problem.labels[row];
    if (!problem.counts(label) && label != problem.ignore_index)
      report(fault, IndexFault::label, label, problem.classes);
    static_cast<T*>(args.losses)[row] = problem.counts(label) ? problem.loss(x[label] - top, total, log_sum) : 0;
    static_cast<T*>(args.normalizers)[2 * row] = top;
    static_cast<T*>(args.normalizers)[(2 * row) + 1] = log_sum;
  }
}

template <class T>
__global__ void __launch_bounds__(block_size)
    cross_entropy_backward(const __grid_constant__ CrossEntropyBackward args) {
  const Classification& problem = args.problem;
  for (std::int64_t i = first_item(); i < problem.rows * problem.classes; i += item_step()) {
    const std::int64_t row = i / problem.classes;
    const std::int64_t label = problem.labels[row];
    const T* normalizer = static_cast<const T*>(args.normalizers) + (2 * row);
    const T log_probability = static_cast<const T*>(problem.logits)[i] - normalizer[0] - normalizer[1];
    const T dloss = static_cast<const T*>(args.dlosses)[row * args.dlosses_stride];
    static_cast<T*>(args.dlogits)[i] =
        problem.counts(label) ? dloss * problem.slope(log_probability, i - (row * problem.classes) == label) : 0;
  }
}

}  // namespace

void launch(const CrossEntropy& args, const Queue& queue) {
  dispatch_float(args.problem.type, [&]<class T>(T) {
    start("cross-entropy", cross_entropy<T>, blocks_for(args.problem.rows, rows_per_block), block_size, queue, args,
          queue.fault);
  });
}

void launch(const CrossEntropyBackward& args, const Queue& queue) {
  dispatch_float(args.problem.type, [&]<class T>(T) {
    start("cross-entropy gradient", cross_entropy_backward<T>, blocks_for(args.problem.rows * args.problem.classes),
          block_size, queue, args);
  });
}

}  // namespace kernels
