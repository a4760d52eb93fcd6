// Tells folders of splits from folders of classes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace programs {

/// Folders of class folders, relative to --data.
struct Splits {
  std::string train = ".";
  std::string held{};  ///< Empty if there is none.
};

/// Splits are folders side by side that hold the same classes. Their names only break ties, and a notice gives any
/// choice that the names do not confirm. `pictures` are all those under `root`, folder after folder. Throws
/// autograd::FileError for a split that lies among the classes.
[[nodiscard]] Splits find_splits(const std::filesystem::path& root, const std::vector<std::string>& pictures);

/// Whether a split is named as a test set, and not as one for validation.
[[nodiscard]] bool is_named_test(const std::filesystem::path& split);

}  // namespace programs
