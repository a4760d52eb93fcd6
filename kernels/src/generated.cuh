// What only generated kernels call. NVRTC alone reads it, with every function on the device.
#pragma once

#include "teams.cuh"

namespace kernels {

// These keep the compiler from fusing a product into the next step's sum. It would fuse only one of those in
// a * c - b * c, which then is not 0 where a equals b. Adding -0 changes no number.
__forceinline__ float product(float a, float b) { return __fmul_rn(a, b); }
__forceinline__ double product(double a, double b) { return __dmul_rn(a, b); }
__forceinline__ float rounded(float x) { return __fadd_rn(x, -0.0F); }
__forceinline__ double rounded(double x) { return __dadd_rn(x, -0.0); }

/// One step of a formula, as a kernel of its own would do it.
template <Function F, class Compute, class Result, class A, class B = A, class C = A>
__forceinline__ Result step(A a, B b = {}, C c = {}) {
  using enum Function;
  constexpr bool is_rounded = !Real<Compute> || !std::is_same_v<Compute, Result> || F == copy || F == add || F == sub ||
                              F == multiply_add || F == where || F == relu;
  if constexpr (F == mul && !is_rounded) return product(convert<Compute>(a), convert<Compute>(b));
  const Compute value = Definition<F>::at(convert<Compute>(a), convert<Compute>(b), convert<Compute>(c));
  if constexpr (is_rounded) {
    return convert<Result>(value);
  } else {
    return rounded(value);
  }
}

template <int Width, class T, class Index>
__forceinline__ Pack<T, Width> load_apart(const T* source, Index stride) {
  Pack<T, Width> values;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) values[lane] = source[lane * stride];
  return values;
}

template <int Width, class T, class Index>
__forceinline__ void store_apart(T* target, Index stride, const Pack<T, Width>& values) {
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) target[lane * stride] = values[lane];
}

/// Up to eight neighbours in an array of bits.
struct Bits {
  unsigned byte;

  __forceinline__ bool operator[](int lane) const { return (byte >> lane & 1U) != 0; }
};

template <class Index>
__forceinline__ Bits load_bits(const std::uint8_t* source, Index at) {
  return {unsigned{source[at >> 3]} >> (at & 7)};
}

__forceinline__ std::uint8_t to_bits(const Pack<bool, 8>& values) {
  unsigned byte = 0;
#pragma unroll
  for (int lane = 0; lane < 8; ++lane) byte |= values[lane] ? 1U << lane : 0;
  return byte;
}

/// The second kernel of folds down the rows. It merges (parts, count) states, and calls `use(column, state)`.
template <int Across, int Down, class State, class Use>
__forceinline__ void merge_parts(const State* partials, unsigned parts, std::int64_t count, const Use& use) {
  const std::int64_t first = std::int64_t{blockIdx.x} * Across;
  const std::int64_t column = first + (threadIdx.x % Across);
  State own[1];
  // Every load of a turn starts before the first is waited for.
  constexpr int ahead = sizeof(State) <= 32 ? 9 : 4;
  for (unsigned start = threadIdx.x / Across; column < count && start < parts; start += ahead * Down) {
    State loaded[ahead];
#pragma unroll
    for (unsigned i = 0; i < ahead; ++i) {
      if (start + (i * Down) < parts) loaded[i] = partials[((start + (i * Down)) * count) + column];
    }
#pragma unroll
    for (const State& each : loaded) own[0].merge(each);
  }
  merge_down<Across, Down>(own, [&](int /*place*/, int at, const State& all) {
    if (first + at < count) use(first + at, all);
  });
}

}  // namespace kernels
