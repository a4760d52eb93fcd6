#pragma once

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
