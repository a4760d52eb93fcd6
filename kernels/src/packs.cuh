// Vector loads and stores.
#pragma once

#include "kernels/number.hpp"

namespace kernels {

constexpr int warp_size = 32;

/// `Width` neighbours that move in as few instructions as possible.
template <class T, int Width>
struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Pack {
  T lanes[Width];

  __device__ __forceinline__ T& operator[](int lane) { return lanes[lane]; }
  __device__ __forceinline__ T operator[](int lane) const { return lanes[lane]; }
};

template <class To, int Width, class From>
__device__ __forceinline__ Pack<To, Width> load(const From* source) {
  const auto stored = *reinterpret_cast<const Pack<From, Width>*>(source);
  Pack<To, Width> result;
#pragma unroll
  for (int i = 0; i < Width; ++i) result.lanes[i] = convert<To>(stored.lanes[i]);
  return result;
}

/// A pack as it was loaded. Until it is used it stays whole words, or each half would take a register of its own.
template <class T, int Width>
struct Loaded {
  using Word = std::conditional_t<(sizeof(T) < 4 && sizeof(T) * Width >= 4), unsigned, T>;
  static constexpr int in_word = sizeof(Word) / sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  Pack<Word, Width / in_word> words;

  __device__ __forceinline__ T operator[](int lane) const {
    const Word word = words.lanes[lane / in_word];
    if constexpr (in_word == 1) {
      return word;
    } else if constexpr (Narrow<T>) {
      return {static_cast<std::uint16_t>(word >> (16 * (lane % 2)))};
    } else {
      return static_cast<T>((word >> (8 * (lane % 4))) & 0xffU);
    }
  }
};

template <int Width, class T>
__device__ __forceinline__ Loaded<T, Width> load_whole(const T* source) {
  return *reinterpret_cast<const Loaded<T, Width>*>(source);
}

template <class To, class From, int Width>
__device__ __forceinline__ void store(To* target, const Pack<From, Width>& values) {
  Pack<To, Width> stored;
#pragma unroll
  for (int i = 0; i < Width; ++i) stored.lanes[i] = convert<To>(values.lanes[i]);
  *reinterpret_cast<Pack<To, Width>*>(target) = stored;
}

template <int Width, class T>
__device__ __forceinline__ Pack<T, Width> repeat(T value) {
  Pack<T, Width> result;
#pragma unroll
  for (int i = 0; i < Width; ++i) result.lanes[i] = value;
  return result;
}

__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Waits for the kernel before this one, and then lets the next be launched, to wait in its turn.
__device__ __forceinline__ void follow() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace kernels
