// The one definition of every elementwise function, for the CPU, for nvcc and for NVRTC.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/number.hpp"

// ROW(name, operands, family, expression in a, b and c of type T). T is float, double or int64.
// In a row that ends in _backward, a is the gradient of the result. Then come the operands, or else the result itself
// for relu, tanh and sigmoid.
// clang-format off
#define KERNELS_FUNCTIONS(ROW)                                                                   \
  ROW(copy,                1, any,       a)                                                      \
  ROW(neg,                 1, any,       -a)                                                     \
  ROW(abs,                 1, any,       magnitude(a))                                           \
  ROW(sign,                1, any,       a > 0 ? 1 : a < 0 ? -1 : 0)                             \
  ROW(square,              1, power,     a * a)                                                  \
  ROW(relu,                1, any,       a < 0 ? 0 : a)                                          \
  ROW(floor,               1, real,      std::floor(a))                                          \
  ROW(ceil,                1, real,      std::ceil(a))                                           \
  ROW(round,               1, real,      std::rint(a))                                           \
  ROW(reciprocal,          1, wide,      1 / a)                                                  \
  ROW(exp,                 1, wide,      std::exp(a))                                            \
  ROW(expm1,               1, wide,      std::expm1(a))                                          \
  ROW(log,                 1, wide,      std::log(a))                                            \
  ROW(log1p,               1, wide,      std::log1p(a))                                          \
  ROW(sqrt,                1, real,      std::sqrt(a))                                           \
  ROW(rsqrt,               1, wide,      1 / std::sqrt(a))                                       \
  ROW(sin,                 1, real,      std::sin(a))                                            \
  ROW(cos,                 1, real,      std::cos(a))                                            \
  ROW(tanh,                1, real,      std::tanh(a))                                           \
  ROW(erf,                 1, real,      std::erf(a))                                            \
  ROW(sigmoid,             1, gate,      logistic(a))                                            \
  ROW(logsigmoid,          1, real,      (a < 0 ? a : 0) - std::log1p(std::exp(a < 0 ? a : -a))) \
  ROW(silu,                1, gate,      a * logistic(a))                                        \
  ROW(gelu,                1, gate,      a * normal_cdf(a))                                      \
  ROW(gelu_tanh,           1, gate,      a * normal_cdf_by_tanh(a))                              \
  ROW(mish,                1, gate,      a * mish_gate(a).value)                                 \
  ROW(hardsigmoid,         1, real,      hard_gate(a))                                           \
  ROW(hardswish,           1, real,      a * hard_gate(a))                                       \
  ROW(add,                 2, any,       a + b)                                                  \
  ROW(sub,                 2, any,       a - b)                                                  \
  ROW(mul,                 2, any,       a * b)                                                  \
  ROW(div,                 2, real,      a / b)                                                  \
  ROW(floor_divide,        2, any,       floor_quotient(a, b))                                   \
  ROW(remainder,           2, any,       floor_remainder(a, b))                                  \
  ROW(pow,                 2, power,     power(a, b))                                            \
  ROW(maximum,             2, any,       a > b || is_nan(a) ? a : b)                             \
  ROW(minimum,             2, any,       a < b || is_nan(a) ? a : b)                             \
  ROW(eq,                  2, predicate, a == b)                                                 \
  ROW(ne,                  2, predicate, a != b)                                                 \
  ROW(lt,                  2, predicate, a < b)                                                  \
  ROW(le,                  2, predicate, a <= b)                                                 \
  ROW(gt,                  2, predicate, a > b)                                                  \
  ROW(ge,                  2, predicate, a >= b)                                                 \
  ROW(logical_and,         2, predicate, a != 0 && b != 0)                                       \
  ROW(logical_or,          2, predicate, a != 0 || b != 0)                                       \
  ROW(logical_xor,         2, predicate, (a != 0) != (b != 0))                                   \
  ROW(leaky_relu,          2, real,      a > 0 ? a : a * b)                                      \
  ROW(elu,                 2, real,      a > 0 ? a : b * std::expm1(a))                          \
  ROW(hypot,               2, real,      std::hypot(a, b))                                       \
  ROW(power_above,         2, real,      power_above(a, b > 2 ? 4 : 2))                          \
  ROW(to_e4m3,             2, real,      float8_bits<3>(a / b))                                  \
  ROW(to_e5m2,             2, real,      float8_bits<2>(a / b))                                  \
  ROW(multiply_add,        3, real,      a * b + c)                                              \
  ROW(clamp,               3, any,       (a < b ? b : a) > c ? c : a < b ? b : a)                \
  ROW(where,               3, any,       a != 0 ? b : c)                                         \
  ROW(lerp,                3, real,      c < T(0.5) ? a + c * (b - a) : b - (b - a) * (1 - c))   \
  ROW(softplus,            3, wide,      a * b > c ? a : std::log1p(std::exp(a * b)) / b)        \
  ROW(relu_backward,       2, real,      b <= 0 ? 0 : a)                                         \
  ROW(tanh_backward,       2, real,      a * (1 - b * b))                                        \
  ROW(sigmoid_backward,    2, real,      a * b * (1 - b))                                        \
  ROW(silu_backward,       2, gate,      a * gated_slope(b, logistic(b), T(1)))                  \
  ROW(gelu_backward,       2, gate,      a * gelu_slope(b))                                      \
  ROW(gelu_tanh_backward,  2, gate,      a * gelu_tanh_slope(b))                                 \
  ROW(mish_backward,       2, gate,      a * mish_gate(b).slope_of_product)                      \
  ROW(hardswish_backward,  2, real,      b <= -3 ? 0 : b >= 3 ? a : a * (b * T(1. / 3) + T(0.5)))\
  ROW(leaky_relu_backward, 3, real,      b > 0 ? a : a * c)                                      \
  ROW(elu_backward,        3, real,      b > 0 ? a : a * c * std::exp(b))
// clang-format on

namespace kernels {

constexpr double inverse_sqrt_2 = 0.70710678118654752440;
constexpr double inverse_sqrt_2_pi = 0.39894228040143267794;
constexpr double gelu_linear = 4 * inverse_sqrt_2_pi;
constexpr double gelu_cubic = 0.044715 * gelu_linear;

template <class T>
KERNELS_PORTABLE T magnitude(T x) {
  if constexpr (Real<T>) {
    return std::fabs(x);
  } else {
    return x < 0 ? 0 - x : x;
  }
}

// A generated kernel that rounds all its gates to a half type can afford the GPU's approximations.
template <class T>
KERNELS_PORTABLE T gate_exp(T x) {
#ifdef KERNELS_ROUGH_GATES
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(static_cast<float>(x) * 1.44269504F));
  return power;
#else
  return std::exp(x);
#endif
}

/// Within one unit of the last place, where both `x` and its inverse are normal. A division would need a branch.
template <class T>
KERNELS_PORTABLE T rough_inverse(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return 1 / x;
}

template <class T>
KERNELS_PORTABLE T logistic(T x) {
  return rough_inverse(1 + gate_exp(-x));
}

/// In float the tail's logarithm is a minimax polynomial, which is within 1e-7 and falls for ever. With erf, GELU of a
/// half type would be bound by arithmetic rather than by memory.
template <class T>
KERNELS_PORTABLE T normal_cdf(T x) {
  if constexpr (sizeof(T) > sizeof(float)) {
    return T(0.5) + T(0.5) * std::erf(x * T(inverse_sqrt_2));
  } else {
    const T t = magnitude(x);
    const T high = -0.000213477353F + t * (-7.4420539e-05F + t * (1.48133058e-05F + t * -8.59118984e-07F));
    const T low = -0.797887027F + t * (-0.318278313F + t * (-0.0364660583F + t * (0.00503107952F + t * high)));
    const T tail = T(0.5) * gate_exp(t * low);
    return x < 0 ? tail : 1 - tail;
  }
}

/// (1 + tanh(u)) / 2 for u = sqrt(2 / pi) (x + 0.044715 x^3), as logistic(2 u), which costs less and does not cancel.
template <class T>
KERNELS_PORTABLE T normal_cdf_by_tanh(T x) {
  return logistic(x * (T(gelu_linear) + T(gelu_cubic) * x * x));
}

/// The derivative of x * gate, where `gate` is the logistic of a function whose derivative is `slope`.
template <class T>
KERNELS_PORTABLE T gated_slope(T x, T gate, T slope) {
  return gate * (1 + x * (1 - gate) * slope);
}

template <class T>
KERNELS_PORTABLE T gelu_slope(T x) {
  return normal_cdf(x) + x * T(inverse_sqrt_2_pi) * gate_exp(T(-0.5) * x * x);
}

template <class T>
KERNELS_PORTABLE T gelu_tanh_slope(T x) {
  return gated_slope(x, normal_cdf_by_tanh(x), T(gelu_linear) + T(3 * gelu_cubic) * x * x);
}

template <class T>
KERNELS_PORTABLE T hard_gate(T x) {
  return x <= -3 ? 0 : x >= 3 ? 1 : (x + 3) * T(1. / 6);
}

/// tanh(softplus(x)), and the derivative of x times that, from one exponential. From 20 on, both are 1.
template <class T>
KERNELS_PORTABLE auto mish_gate(T x) {
  struct Gate {
    T value, slope_of_product;
  };
  const T low = x > 20 ? 20 : x;
  const T power = gate_exp(low);
  const T excess = power * (power + 2);
  const T inverse = rough_inverse(excess + 2);
  return Gate{excess * inverse, (excess + (4 * low * power * (power + 1) * inverse)) * inverse};
}

/// The remainder that has the sign of `a`. For integers it is 0 where C++ leaves it undefined.
template <class T>
KERNELS_PORTABLE T truncated_remainder(T a, T b) {
  if constexpr (Real<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || b == -1 ? 0 : a % b;
  }
}

/// Python's a % b.
template <class T>
KERNELS_PORTABLE T floor_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Python's a // b. A real 0 has the sign of a / b, and an integer divided by zero gives 0.
template <class T>
KERNELS_PORTABLE T floor_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T borrow = rest != 0 && (rest < 0) != (b < 0) ? 1 : 0;
  if constexpr (Real<T>) {
    const T whole = std::rint((a - rest) / b) - borrow;
    return b == 0 ? a / b : whole == 0 ? a / b * 0 : whole;
  } else {
    return b == 0 ? 0 : b == -1 ? static_cast<T>(0 - static_cast<std::uint64_t>(a)) : a / b - borrow;
  }
}

/// `base` to the power `exponent`. Integers wrap on overflow, and a negative power of one is rounded towards zero.
template <class T>
KERNELS_PORTABLE T power(T base, T exponent) {
  if constexpr (Real<T>) {
    return exponent == 2 ? base * base : exponent == 3 ? base * base * base : std::pow(base, exponent);
  } else {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    std::uint64_t result = 1;
    auto square = static_cast<std::uint64_t>(base);
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
      if ((bits & 1U) != 0) result *= square;
    }
    return static_cast<T>(result);
  }
}

/// The least power of 2^`bits` that is above `x`, and at least about 2^-120. It is not finite unless `x` is.
template <class T>
KERNELS_PORTABLE T power_above(T x, int bits) {
  if (is_nan(x) || x > std::numeric_limits<T>::max()) return x;
  return std::ldexp(T(1), ((std::ilogb(x < T(0x1p-120) ? T(0x1p-120) : x) + 120 + bits) / bits * bits) - 120);
}

/// The byte of the nearest 8-bit float with `Digits` bits of mantissa, e4m3 or e5m2. It saturates.
template <int Digits, class T>
KERNELS_PORTABLE int float8_bits(T x) {
  constexpr int least_exponent = Digits == 3 ? -6 : -14;
  constexpr T largest = Digits == 3 ? 448 : 57344;
  if (is_nan(x)) return 0x7f;
  const T size = magnitude(x) > largest ? largest : magnitude(x);
  const int exponent = size < std::ldexp(T(1), least_exponent) ? least_exponent : std::ilogb(size);
  const auto units = static_cast<int>(std::rint(std::ldexp(size, Digits - exponent)));
  return ((exponent - least_exponent) * (1 << Digits)) + units + (x < 0 ? 0x80 : 0);
}

/// An elementwise function of up to three operands.
enum class Function : std::uint8_t {
#define KERNELS_ROW(name, ...) name,
  KERNELS_FUNCTIONS(KERNELS_ROW)
#undef KERNELS_ROW
};

/// Which types a function takes and gives.
enum class Family : std::uint8_t {
  any,        ///< That of its operands, real or not.
  predicate,  ///< Any, and gives bool.
  power,      ///< Any, but reals as `wide`.
  real,       ///< Integers become float32.
  gate,       ///< A `real` one that calls `gate_exp`.
  wide,       ///< A `real` one whose results can need more range than a half type has, so autocast gives float32.
};

/// What is known of a function at run time.
struct FunctionInfo {
  const char* name;
  int arity;
  Family family;

  [[nodiscard]] constexpr bool takes_integers() const { return family < Family::real; }
};

/// A function as a type: its `info`, and `at(a, b, c)`, which ignores the operands that the function lacks.
template <Function>
struct Definition;

// NVRTC would put each name into every kernel.
#ifdef __CUDACC_RTC__
#define KERNELS_INFO(...)
#else
#define KERNELS_INFO(...) static constexpr FunctionInfo info{__VA_ARGS__};
#endif
#define KERNELS_ROW(name, arity, family, expression)                                \
  template <>                                                                       \
  struct Definition<Function::name> {                                               \
    KERNELS_INFO(#name, arity, Family::family)                                      \
    template <class T>                                                              \
    static KERNELS_PORTABLE T at(T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { \
      return static_cast<T>(expression);                                            \
    }                                                                               \
  };
KERNELS_FUNCTIONS(KERNELS_ROW)
#undef KERNELS_ROW

#ifndef __CUDACC_RTC__
/// Calls `body(Definition<function>{})`.
KERNELS_PORTABLE_CALLER
template <class Body>
KERNELS_PORTABLE void dispatch(Function function, const Body& body) {
  switch (function) {
#define KERNELS_ROW(name, ...) \
  case Function::name: return body(Definition<Function::name>{});
    KERNELS_FUNCTIONS(KERNELS_ROW)
#undef KERNELS_ROW
  }
}

/// The row of the table that defines `function`.
inline FunctionInfo info(Function function) {
  FunctionInfo result{};
  dispatch(function, [&]<class F>(F) { result = F::info; });
  return result;
}
#endif

}  // namespace kernels
