// As much of CUDA as generated kernels use, for a host compiler. A block's threads are coroutines, each of which runs
// until it must wait for others.
#pragma once

#include <ucontext.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

// NOLINTBEGIN
#define __forceinline__ inline
#define __device__
#define __global__
#define __launch_bounds__(...)
#define __align__(...)
#define __shared__ thread_local

inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim;

namespace host_gpu {

enum class Wait { nothing, warp, block, end };

struct Thread {
  ucontext_t context;
  Wait wait;
  unsigned word, partner, received;
};

inline ucontext_t scheduler;
inline std::array<Thread, 1024> threads;
inline std::function<void()> kernel;

inline void wait_for(Wait what) {
  threads[threadIdx.x].wait = what;
  swapcontext(&threads[threadIdx.x].context, &scheduler);
}

/// Runs the warp from thread `first` on until it ends or waits for the block.
inline Wait run_warp(unsigned first) {
  const std::span warp{&threads[first], 32};
  for (;;) {
    for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x)
      swapcontext(&scheduler, &threads[threadIdx.x].context);
    for (Thread& thread : warp) {
      if (thread.wait != warp[0].wait) throw std::logic_error{"the threads of a warp wait for different things"};
      thread.received = threads[thread.partner].word;
    }
    if (warp[0].wait != Wait::warp) return warp[0].wait;
  }
}

/// Blocks, and the warps of a block, go backwards, so that one which counts on an earlier one's work fails.
inline void launch(unsigned blocks, unsigned count, std::function<void()> body) {
  constexpr std::size_t stack = 256 << 10;
  static const auto stacks = std::make_unique_for_overwrite<char[]>(threads.size() * stack);
  if (count % 32 != 0 || count > threads.size()) throw std::logic_error{"a block is not a few whole warps"};
  kernel = std::move(body);
  blockDim.x = count;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (unsigned t = 0; t < count; ++t) {
      ucontext_t& context = threads[t].context;
      if (context.uc_stack.ss_sp == nullptr) getcontext(&context);
      context.uc_stack = {&stacks[t * stack], 0, stack};
      makecontext(&context, [] { kernel(), wait_for(Wait::end); }, 0);
    }
    for (Wait wait = Wait::block; wait == Wait::block;) {
      wait = run_warp(count - 32);
      for (unsigned first = count - 32; first > 0;) {
        if (run_warp(first -= 32) != wait) throw std::logic_error{"only some warps reach a barrier"};
      }
    }
  }
}

}  // namespace host_gpu

inline void __syncthreads() { host_gpu::wait_for(host_gpu::Wait::block); }
inline unsigned __shfl_xor_sync(unsigned, unsigned word, int distance) {
  host_gpu::Thread& own = host_gpu::threads[threadIdx.x];
  own.word = word;
  own.partner = threadIdx.x ^ distance;
  host_gpu::wait_for(host_gpu::Wait::warp);
  return own.received;
}

inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
  const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(std::array{low, high});
  return std::bit_cast<unsigned>(
      std::array{bytes[choice & 7], bytes[choice >> 4 & 7], bytes[choice >> 8 & 7], bytes[choice >> 12 & 7]});
}

namespace kernels {
// g++ calls the initialiser of a `thread_local` that a template declares, so there must be one.
alignas(16) thread_local char dynamic_memory[48 << 10] = {static_cast<char>(blockDim.x)};
}  // namespace kernels

#include "kernels/folds.hpp"
#include "kernels/functions.hpp"
// The one `asm volatile` that is left only prefetches.
#define volatile(...) ("")
#include "depthwise.cuh"
#undef volatile
// NOLINTEND
