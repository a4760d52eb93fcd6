#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace autograd::detail {

static_assert(std::endian::native == std::endian::little, "little-endian files are read as they are");

/// The most dimensions that a stored array may have.
constexpr std::size_t most_stored_dimensions = 32;

/// The unsigned number that up to eight `bytes` hold.
inline std::uint64_t unsigned_from(std::string_view bytes, std::endian order) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value = (value << 8U) | static_cast<std::uint8_t>(bytes[order == std::endian::big ? i : bytes.size() - 1 - i]);
  }
  return value;
}

/// The elements in `shape`, unless its strides would overflow for elements of eight bytes.
inline std::optional<std::int64_t> checked_count(const std::vector<std::int64_t>& shape) {
  constexpr std::int64_t most = INT64_MAX / 8;
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size > most / count) return std::nullopt;
    count *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

}  // namespace autograd::detail
