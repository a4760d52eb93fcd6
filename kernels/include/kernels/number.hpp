// Element types and their conversions. Like every header in this folder it needs no CUDA toolkit, so that CPU code can
// share the definitions. NVRTC reads it too, with src/standard.cuh for a standard library.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#if defined(__CUDACC_RTC__)
#define KERNELS_PORTABLE __forceinline__
#elif defined(__CUDACC__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define KERNELS_PORTABLE __host__ __device__ __forceinline__
#else
#define KERNELS_PORTABLE inline
#endif

// For a function that runs a lambda of its caller's, which exists on one side only.
#ifdef __NVCC__
#define KERNELS_PORTABLE_CALLER _Pragma("nv_exec_check_disable")
#else
#define KERNELS_PORTABLE_CALLER
#endif

namespace kernels {

/// The type of the elements behind an untyped pointer.
enum class Type : std::uint8_t { boolean, uint8, int32, int64, float16, bfloat16, float32, float64 };

/// An IEEE half-precision number. It is for storage only: `convert` it to compute.
struct Half {
  std::uint16_t bits;
};

/// The upper half of a float. It is for storage only: `convert` it to compute.
struct BFloat16 {
  std::uint16_t bits;
};

template <class T>
concept Narrow = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <class T>
concept Real = Narrow<T> || std::is_floating_point_v<T>;

/// The type in which arithmetic on `T` is done: float, double or int64.
template <class T>
using Wide = std::conditional_t<Narrow<T>, float, std::conditional_t<Real<T>, T, std::int64_t>>;

/// A power of two. Numbers whose squares add up to less than its inverse can be multiplied by it, and those whose
/// squares overflow can be divided by it, and then their squares are in range.
template <class T>
constexpr T range_step = static_cast<T>(sizeof(T) > sizeof(float) ? 0x1p600 : 0x1p90);

namespace detail {

#if defined(__CUDACC_RTC__)
// CUDA's headers for half types would take NVRTC longer than a kernel does.
KERNELS_PORTABLE float widen(Half x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
KERNELS_PORTABLE float widen(BFloat16 x) { return __uint_as_float(unsigned{x.bits} << 16U); }
KERNELS_PORTABLE Half to_half(float x) {
  Half narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
}
KERNELS_PORTABLE BFloat16 to_bfloat16(float x) {
  unsigned bits = __float_as_uint(x);
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(bits) : "f"(x));
#else
  bits = x != x ? 0x7fff0000U : bits + 0x7fffU + ((bits >> 16U) & 1U);
#endif
  return {static_cast<std::uint16_t>(bits >> 16U)};
}
#elif defined(__CUDACC__)
KERNELS_PORTABLE float widen(Half x) { return __half2float(__ushort_as_half(x.bits)); }
KERNELS_PORTABLE float widen(BFloat16 x) { return __bfloat162float(__ushort_as_bfloat16(x.bits)); }
KERNELS_PORTABLE Half to_half(float x) { return {__half_as_ushort(__float2half_rn(x))}; }
KERNELS_PORTABLE BFloat16 to_bfloat16(float x) { return {__bfloat16_as_ushort(__float2bfloat16_rn(x))}; }
#else
inline float widen(Half x) { return static_cast<float>(std::bit_cast<_Float16>(x.bits)); }
inline float widen(BFloat16 x) { return std::bit_cast<float>(std::uint32_t{x.bits} << 16U); }
inline Half to_half(float x) { return {std::bit_cast<std::uint16_t>(static_cast<_Float16>(x))}; }
inline BFloat16 to_bfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  // Rounding could carry a NaN's payload into the exponent and the sign.
  if ((bits & 0x7fffffffU) > 0x7f800000U) return {0x7fc0};
  const std::uint32_t nearest_even = 0x7fffU + ((bits >> 16U) & 1U);
  return {static_cast<std::uint16_t>((bits + nearest_even) >> 16U)};
}
#endif

}  // namespace detail

/// Converts between any two element types: to nearest for reals, towards zero and then wrapping for integers.
template <class To, class From>
KERNELS_PORTABLE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (Narrow<From>) {
    return convert<To>(detail::widen(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return detail::to_half(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return detail::to_bfloat16(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(static_cast<std::int64_t>(x));
  } else {
    return static_cast<To>(x);
  }
}

/// Whether `x` is a NaN; false for every integer.
template <class T>
KERNELS_PORTABLE bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression): std::isnan has no integer form on the device
}

/// Calls `body(T{})` with the C++ type that `type` names.
KERNELS_PORTABLE_CALLER
template <class Body>
KERNELS_PORTABLE void dispatch(Type type, const Body& body) {
  switch (type) {
    case Type::boolean: return body(bool{});
    case Type::uint8: return body(std::uint8_t{});
    case Type::int32: return body(std::int32_t{});
    case Type::int64: return body(std::int64_t{});
    case Type::float16: return body(Half{});
    case Type::bfloat16: return body(BFloat16{});
    case Type::float32: return body(float{});
    case Type::float64: return body(double{});
  }
}

/// `dispatch` for a `type` that is known to be floating-point.
template <class Body>
void dispatch_real(Type type, const Body& body) {
  dispatch(type, [&]<class T>(T tag) {
    if constexpr (Real<T>) body(tag);
  });
}

/// `dispatch` for a `type` that is known to be float32 or float64.
template <class Body>
void dispatch_float(Type type, const Body& body) {
  type == Type::float64 ? body(double{}) : body(float{});
}

/// The bytes in one element.
inline std::int64_t size_of(Type type) {
  std::int64_t size = 0;
  dispatch(type, [&]<class T>(T) { size = sizeof(T); });
  return size;
}

/// `count / divisor`, rounded up.
constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t divisor) { return (count + divisor - 1) / divisor; }

}  // namespace kernels
