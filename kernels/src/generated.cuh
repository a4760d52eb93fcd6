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

/// Two numbers of a half type in one word, the first in its lower bits.
template <class T>
__forceinline__ unsigned rounded_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  if constexpr (std::is_same_v<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return convert<T>(low).bits | (unsigned{convert<T>(high).bits} << 16U);
#endif
}

/// A step's result of a half type. Conversions and bit operations run at half the rate of arithmetic, and would bound
/// most kernels, so it stays a float. The compiler drops whichever member is not used.
template <class T>
struct Rounded {
  float unrounded;  ///< For storing, where one instruction rounds two.
  float value;

  static __forceinline__ Rounded of(float x) {
    return {x, std::is_same_v<T, Half> ? convert<float>(convert<T>(x)) : __uint_as_float(rounded_pair<T>(0, x))};
  }
  __forceinline__ operator T() const { return convert<T>(unrounded); }
};

template <class To, class T>
__forceinline__ To convert(Rounded<T> x) {
  return convert<To>(std::is_same_v<To, T> ? x.unrounded : x.value);
}

template <class T>
__forceinline__ float unrounded(Rounded<T> x) {
  return x.unrounded;
}
template <class T>
__forceinline__ float unrounded(T x) {
  return convert<float>(x);
}

template <class T, int Width>
__forceinline__ void store_rounded(T* target, const Pack<float, Width>& values) {
  Pack<unsigned, Width / 2> pairs;
#pragma unroll
  for (int i = 0; i < Width / 2; ++i) pairs[i] = rounded_pair<T>(values[2 * i], values[(2 * i) + 1]);
  *reinterpret_cast<Pack<unsigned, Width / 2>*>(target) = pairs;
}

/// a / b with no branch, and with most of the work on `b` alone, which many elements often share. The hardware's
/// inverse is good enough for a half type. Otherwise the remainder corrects it, so an exact quotient stays exact.
template <bool IsRough>
__forceinline__ float quotient(float a, float b) {
  const float scale = fabsf(b) < 0x1p-126F ? 0x1p24F : fabsf(b) > 0x1p126F ? 0.25F : 1;
  const float divisor = fabsf(b) * scale;
  const float inverse = rough_inverse(divisor);
  float result = a * inverse;
  const float excess = fmaf(result, divisor, -a);
  if (!IsRough && fabsf(excess) < std::numeric_limits<float>::infinity()) result = fmaf(-excess, inverse, result);
  return product(result, copysignf(scale, b));
}

#if __CUDA_ARCH__ >= 900
template <class T>
constexpr bool is_bfloat16 = std::is_same_v<T, BFloat16> || std::is_same_v<T, Rounded<BFloat16>>;
#else
template <class T>
constexpr bool is_bfloat16 = false;
#endif

/// A bfloat16 as a float is a pair of it and 0, so one instruction for pairs both computes and rounds.
template <Function F>
__forceinline__ Rounded<BFloat16> in_bfloat16(float a, float b) {
  unsigned bits = __float_as_uint(a);
#if __CUDA_ARCH__ >= 900
  if constexpr (F == Function::add) asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(bits) : "r"(__float_as_uint(b)));
  if constexpr (F == Function::sub) asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(bits) : "r"(__float_as_uint(b)));
  if constexpr (F == Function::mul) asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(bits) : "r"(__float_as_uint(b)));
#endif
  return {__uint_as_float(bits), __uint_as_float(bits)};
}

/// One step of a formula, as a kernel of its own would do it.
template <Function F, class Compute, class Result, class A, class B = A, class C = A>
__forceinline__ auto step(A a, B b = {}, C c = {}) {
  using enum Function;
  constexpr bool is_exact = !Real<Compute> || !std::is_same_v<Compute, Result> || F == copy || F == add || F == sub ||
                            F == multiply_add || F == where || F == relu || F == div;
  if constexpr ((F == add || F == sub || F == mul) && is_bfloat16<Result> && is_bfloat16<A> && is_bfloat16<B>) {
    return in_bfloat16<F>(convert<float>(a), convert<float>(b));
  } else if constexpr (F == mul && !is_exact) {
    return product(convert<Compute>(a), convert<Compute>(b));
  } else {
    Compute value = Definition<F>::at(convert<Compute>(a), convert<Compute>(b), convert<Compute>(c));
    if constexpr (F == div && std::is_same_v<Compute, float>)
      value = quotient<Narrow<Result>>(convert<float>(a), convert<float>(b));
    if constexpr (Narrow<Result>) {
      return Rounded<Result>::of(convert<float>(value));
    } else if constexpr (is_exact) {
      return convert<Result>(value);
    } else {
      return rounded(value);
    }
  }
}

/// The same for `to_e4m3` or `to_e5m2`, where `scale` is a power of two.
template <Function F, class A>
__forceinline__ std::uint8_t to_float8(A a, float scale) {
  std::uint16_t pair;
  const float x = convert<float>(a) * __fdividef(1, scale);
  if constexpr (F == Function::to_e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
  }
  return pair;
}

/// Eight bytes, one from each of a thread's rows.
struct alignas(8) Column {
  unsigned words[2] = {};

  __forceinline__ void put(int row, std::uint8_t byte) {
    words[row / 4] = __byte_perm(words[row / 4], byte, 0x3210 + ((4 - (row % 4)) << (row % 4 * 4)));
  }
};

/// The same for a step that only chooses among values of its half type `T`, and so need not round.
template <Function F, class T, class A, class B = A, class C = A>
__forceinline__ Rounded<T> choice(A a, B b = {}, C c = {}) {
  const float value = Definition<F>::at(convert<float>(a), convert<float>(b), convert<float>(c));
  return {value, value};
}

template <int Width, class T, class Index>
__forceinline__ Pack<T, Width> load_apart(const T* source, Index stride) {
  Pack<T, Width> values;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) values[lane] = source[lane * stride];
  return values;
}

/// Every `Step`th element of whole packs, from the one at `Phase`.
template <class T, int Width, int Step, int Phase>
struct Woven {
  Loaded<T, Width * Step> all;

  __forceinline__ T operator[](int lane) const { return all[(lane * Step) + Phase]; }
};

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
  // The bits gather at the end of a float's mantissa, by instructions that have the full rate.
  float sum = 0x1p23F;
#pragma unroll
  for (int lane = 0; lane < 8; ++lane) sum = fmaf(values[lane] ? 1.0F : 0.0F, static_cast<float>(1 << lane), sum);
  return __float_as_uint(sum);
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
