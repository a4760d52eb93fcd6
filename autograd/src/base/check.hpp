#pragma once

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <memory>
#include <string_view>

#include "autograd/error.hpp"

namespace autograd::detail {

/// The whole name of an object's class, for a message.
std::string class_of(const auto& object) {
  const char* const mangled = typeid(object).name();
  const std::unique_ptr<char, void (*)(void*)> readable{abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                        std::free};
  return readable != nullptr ? readable.get() : mangled;
}

/// Throws with the message "op: text".
template <class Exception = InvalidArgument, class... Arguments>
[[noreturn]] void fail(std::string_view op, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  throw Exception(fmt::format("{}: {}", op, fmt::format(format, arguments...)));
}

/// Throws unless `holds`. The message is built only then.
template <class Exception = InvalidArgument, class... Arguments>
void require(bool holds, std::string_view op, fmt::format_string<const Arguments&...> format,
             const Arguments&... arguments) {
  if (!holds) [[unlikely]] {
    fail<Exception, Arguments...>(op, format, arguments...);
  }
}

/// Throws unless `p` is in [0, 1].
inline void require_probability(std::string_view op, double p) {
  require(p >= 0 && p <= 1, op, "expected a dropout probability in [0, 1], got {}", p);
}

}  // namespace autograd::detail
