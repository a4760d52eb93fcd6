// The one definition of every elementwise function, for the CPU, for CUDA and, as text, for code generators.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/number.hpp"

// ROW(name, operands, defined for integers, expression in a, b and c of type T). T is float, double or int64.
// clang-format off
#define KERNELS_FUNCTIONS(ROW)                                     \
  ROW(copy,          1, true,  a)                                  \
  ROW(neg,           1, true,  -a)                                 \
  ROW(abs,           1, true,  a <= 0 ? 0 - a : a)                 \
  ROW(sign,          1, true,  a > 0 ? 1 : a < 0 ? -1 : 0)         \
  ROW(relu,          1, true,  a < 0 ? 0 : a)                      \
  ROW(exp,           1, false, std::exp(a))                        \
  ROW(log,           1, false, std::log(a))                        \
  ROW(sqrt,          1, false, std::sqrt(a))                       \
  ROW(sin,           1, false, std::sin(a))                        \
  ROW(cos,           1, false, std::cos(a))                        \
  ROW(tanh,          1, false, std::tanh(a))                       \
  ROW(sigmoid,       1, false, 1 / (1 + std::exp(-a)))             \
  ROW(add,           2, true,  a + b)                              \
  ROW(sub,           2, true,  a - b)                              \
  ROW(mul,           2, true,  a * b)                              \
  ROW(div,           2, false, a / b)                              \
  ROW(pow,           2, true,  power(a, b))                        \
  ROW(maximum,       2, true,  a > b || is_nan(a) ? a : b)         \
  ROW(minimum,       2, true,  a < b || is_nan(a) ? a : b)         \
  ROW(eq,            2, true,  a == b)                             \
  ROW(ne,            2, true,  a != b)                             \
  ROW(lt,            2, true,  a < b)                              \
  ROW(le,            2, true,  a <= b)                             \
  ROW(gt,            2, true,  a > b)                              \
  ROW(ge,            2, true,  a >= b)                             \
  ROW(logical_and,   2, true,  a != 0 && b != 0)                   \
  ROW(logical_or,    2, true,  a != 0 || b != 0)                   \
  ROW(relu_backward, 2, false, b <= 0 ? 0 : a)                     \
  ROW(clamp,         3, true,  (a < b ? b : a) > c ? c : a < b ? b : a) \
  ROW(where,         3, true,  a != 0 ? b : c)
// clang-format on

namespace kernels {

/// `base` to the power `exponent`. Integers wrap on overflow, and a negative power of one is rounded towards zero.
template <class T>
KERNELS_PORTABLE T power(T base, T exponent) {
  if constexpr (Real<T>) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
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

/// An elementwise function of up to three operands.
enum class Function : std::uint8_t {
#define KERNELS_ROW(name, ...) name,
  KERNELS_FUNCTIONS(KERNELS_ROW)
#undef KERNELS_ROW
};

/// What is known of a function at run time.
struct FunctionInfo {
  const char* name;
  int arity;
  bool takes_integers;
  const char* expression;
};

/// A function as a type: its `info`, and `at(a, b, c)`, which ignores the operands that the function lacks.
template <Function>
struct Definition;

#define KERNELS_ROW(name, arity, integers, expression)                              \
  template <>                                                                       \
  struct Definition<Function::name> {                                               \
    static constexpr FunctionInfo info{#name, arity, integers, #expression};        \
    template <class T>                                                              \
    static KERNELS_PORTABLE T at(T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { \
      return static_cast<T>(expression);                                            \
    }                                                                               \
  };
KERNELS_FUNCTIONS(KERNELS_ROW)
#undef KERNELS_ROW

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

}  // namespace kernels
