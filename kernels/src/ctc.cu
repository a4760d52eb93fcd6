#include "device.cuh"
#include "kernels/ctc.hpp"

namespace kernels {
namespace {

struct Block {
  std::int64_t rank;
  std::int64_t size;

  __device__ void sync() const { __syncthreads(); }
};

template <class T>
__global__ void __launch_bounds__(block_size) ctc_alphas(const __grid_constant__ Ctc args, IndexFault* fault) {
  for (std::int64_t index = blockIdx.x; index < args.problem.batch; index += gridDim.x) {
    const CtcSample<T> sample{args.problem, index};
    const T loss = sample.forward(Block{threadIdx.x, blockDim.x}, static_cast<T*>(args.alphas));
    if (threadIdx.x != 0) continue;
    static_cast<T*>(args.losses)[index] = loss;
    const IndexFault& found = sample.fault();
    if (!sample.is_valid()) report(fault, static_cast<IndexFault::Source>(found.source), found.value, found.bound);
  }
}

template <class T>
__global__ void __launch_bounds__(block_size) ctc_betas(const __grid_constant__ CtcBackward args) {
  for (std::int64_t index = blockIdx.x; index < args.problem.batch; index += gridDim.x) {
    CtcSample<T>{args.problem, index}.backward(Block{threadIdx.x, blockDim.x}, static_cast<T*>(args.betas));
  }
}

template <class T>
__global__ void __launch_bounds__(block_size) ctc_gradient(const __grid_constant__ CtcBackward args) {
  const std::int64_t batch = args.problem.batch;
  for (std::int64_t index = blockIdx.x; index < args.problem.frames * batch; index += gridDim.x) {
    args.differentiate<T>(Block{threadIdx.x, blockDim.x}, index % batch, index / batch);
  }
}

/// Whole warps for `items`, up to a block.
unsigned threads_for(std::int64_t items) {
  return static_cast<unsigned>(std::min<std::int64_t>(ceil_div(items, warp_size) * warp_size, block_size));
}

}  // namespace

void launch(const Ctc& args, const Queue& queue) {
  const Transcription& problem = args.problem;
  dispatch_float(problem.type, [&]<class T>(T) {
    start("CTC", ctc_alphas<T>, blocks_for(problem.batch, 1), threads_for(problem.states()), queue, args, queue.fault);
  });
}

void launch(const CtcBackward& args, const Queue& queue) {
  const Transcription& problem = args.problem;
  dispatch_float(problem.type, [&]<class T>(T) {
    start("CTC beta", ctc_betas<T>, blocks_for(problem.batch, 1), threads_for(problem.states()), queue, args);
    start("CTC gradient", ctc_gradient<T>, blocks_for(problem.frames * problem.batch, 1),
          threads_for(std::max(problem.states(), problem.classes)), queue, args);
  });
}

}  // namespace kernels
