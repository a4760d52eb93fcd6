#pragma once

#include <string>
#include <vector>

namespace programs {

struct ClassNames {
  std::vector<std::string> names;  ///< In the order of the labels.
  bool is_certain = true;          ///< False if only the order of the lines says which name is whose.
};

/// Gives each of `classes` one of as many `lines`: the one that names it, else the one of its number, else the one in
/// its place. Throws autograd::FileError, with the reason alone, if that would give a class another's name.
[[nodiscard]] ClassNames match_classes(std::vector<std::string> lines, const std::vector<std::string>& classes);

}  // namespace programs
