#include "io/parse/exif.hpp"

#include "io/parse/numbers.hpp"

namespace autograd::detail {

Orientation parse_exif(std::string_view exif) {
  constexpr std::uint64_t orientation_tag = 0x0112;
  constexpr std::uint64_t long_type = 4;
  constexpr std::uint64_t entry_bytes = 12;

  if (!exif.starts_with("II") && !exif.starts_with("MM")) return {};
  const std::endian order = exif[0] == 'M' ? std::endian::big : std::endian::little;
  const auto number = [&](std::uint64_t at, std::size_t bytes) {
    return at + bytes <= exif.size() ? unsigned_from(exif.substr(at, bytes), order) : 0;
  };

  // The first directory is a count, and for each entry a tag, a type, a count and a value.
  const std::uint64_t directory = number(4, 4);
  const std::uint64_t entries = number(directory, 2);
  for (std::uint64_t i = 0; i < entries; ++i) {
    const std::uint64_t entry = directory + 2 + (i * entry_bytes);
    if (number(entry, 2) != orientation_tag) continue;
    const std::uint64_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return {.mirror_x = value == 2 || value == 3 || value == 7 || value == 8,
            .mirror_y = value == 3 || value == 4 || value == 6 || value == 7,
            .transpose = value >= 5 && value <= 8};
  }
  return {};
}

}  // namespace autograd::detail
