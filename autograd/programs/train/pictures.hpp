// Folders of pictures as a run's data.
#pragma once

#include "data.hpp"

namespace programs {

/// Finds the splits unless the recipe has them, and puts them in it. A notice counts what is left out.
/// Throws autograd::FileError.
[[nodiscard]] Data load_pictures(const std::filesystem::path& root, Recipe& recipe, const Preprocessing& input);

/// Decodes all `files` on all cores, and returns the error of each that cannot be read.
[[nodiscard]] std::vector<std::string> find_unreadable(const std::vector<std::string>& files);

/// The cores that this process may use.
[[nodiscard]] int usable_cores();

}  // namespace programs
