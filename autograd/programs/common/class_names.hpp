#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "class_matching.hpp"

namespace programs {

/// One name a line. Blank lines, and blanks around a name, are dropped, and so are the quotes of CSV. Throws
/// autograd::FileError with the reason alone.
[[nodiscard]] std::vector<std::string> parse_class_names(std::string_view text);

/// The names that a file gives to `classes`, by `match_classes`. Throws autograd::FileError.
[[nodiscard]] ClassNames read_class_names(const std::filesystem::path& path, const std::vector<std::string>& classes);

/// "0", "1" and so on.
[[nodiscard]] std::vector<std::string> numbered_classes(std::int64_t count);

}  // namespace programs
