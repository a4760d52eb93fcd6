#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace programs {

/// One name a line, in UTF-8, or in UTF-16 with a byte order mark. Blank lines, and blanks around a name, are dropped,
/// and so are the quotes of CSV. Throws autograd::FileError with the reason alone.
[[nodiscard]] std::vector<std::string> parse_class_names(std::string text);

/// The names in a file, which must have `count`. Throws autograd::FileError.
[[nodiscard]] std::vector<std::string> read_class_names(const std::filesystem::path& path, std::int64_t count);

/// "0", "1" and so on.
[[nodiscard]] std::vector<std::string> numbered_classes(std::int64_t count);

}  // namespace programs
