#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>

#include "autograd/error.hpp"

namespace autograd::detail {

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

}  // namespace autograd::detail
