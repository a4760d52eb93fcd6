#pragma once

#include <cstdint>
#include <string_view>

namespace cudnnxx::detail {

/// 64-bit FNV-1a, which is the same in every process and release. Pass a hash back in to go on from it.
[[nodiscard]] constexpr std::uint64_t stable_hash(std::string_view bytes, std::uint64_t hash = 0xcbf29ce484222325) {
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace cudnnxx::detail
