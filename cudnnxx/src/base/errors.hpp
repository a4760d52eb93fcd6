#pragma once

#include <fmt/format.h>

#include <array>

#include <cudnnxx/element.hpp>
#include <cudnnxx/error.hpp>

namespace cudnnxx::detail {

/// Such as "64 MiB".
[[nodiscard]] std::string bytes_to_string(std::size_t bytes);

/// How a description ends for this blending: with nothing, if it is the default.
[[nodiscard]] inline std::string blend_suffix(Blending blend) {
  return blend == Blending{} ? "" : fmt::format(", alpha {}, beta {}", blend.alpha, blend.beta);
}

/// Throws `InvalidArgument` unless `condition` holds. The message is formatted only then.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> message, const Args&... args) {
  if (!condition) [[unlikely]] {
    throw InvalidArgument{fmt::format(message, args...)};
  }
}

/// The value's entry in a table that is in the order of its enum. Throws `InvalidArgument` if it has none.
template <class Entry, std::size_t N, class Enum>
const Entry& entry(const std::array<Entry, N>& table, Enum value) {
  require(static_cast<std::size_t>(value) < N, "{} is not a value of its enum", static_cast<int>(value));
  return table[static_cast<std::size_t>(value)];
}

}  // namespace cudnnxx::detail
