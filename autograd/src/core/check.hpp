#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <string_view>

#include "autograd/error.hpp"

namespace autograd::detail {

/// "op: text".
std::string message(std::string_view op, fmt::string_view format, fmt::format_args arguments);

template <class Exception = InvalidArgument, class... Arguments>
[[noreturn]] void fail(std::string_view op, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  throw Exception(message(op, format, fmt::make_format_args(arguments...)));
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
