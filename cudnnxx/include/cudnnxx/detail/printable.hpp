#pragma once

// fmt 9 turns constexpr off for nvcc, and then does not compile as C++20.
#if defined(__NVCC__) && !defined(FMT_USE_CONSTEXPR)
#define FMT_USE_CONSTEXPR 1
#endif

#include <fmt/format.h>

#include <string>

/// A type prints through fmt by declaring `using PrintedByCudnnxx = void` and a member `to_string()`. Width and
/// alignment work as they do for a string.
template <class T>
struct fmt::formatter<T, char, typename T::PrintedByCudnnxx> : fmt::formatter<fmt::string_view> {
  template <class Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(value.to_string(), context);
  }
};
