// NVRTC has no standard library. This is as much of one as the headers that it reads use.
#pragma once

namespace std {

using ::acos, ::asin, ::atan, ::atan2, ::ceil, ::cos, ::cosh, ::erf, ::exp, ::expm1, ::floor, ::fmod, ::hypot, ::log;
using ::fabs, ::ilogb, ::ldexp, ::log1p, ::log2, ::pow, ::rint, ::sin, ::sinh, ::sqrt, ::tan, ::tanh;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

template <class A, class B>
constexpr bool is_same_v = false;
template <class A>
constexpr bool is_same_v<A, A> = true;
template <class T>
constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
template <class T>
constexpr bool is_integral_v = !is_floating_point_v<T>;

template <bool, class A, class>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool If, class A, class B>
using conditional_t = typename conditional<If, A, B>::type;

/// Of float or double.
template <class T>
struct numeric_limits {
  static T infinity() { return __uint_as_float(0x7f800000); }
  static T max() { return T(sizeof(T) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023); }
  static T lowest() { return -max(); }
};

}  // namespace std
