// The file of --problems and --list; docs/programs/bench.md has its rules.
#pragma once

#include <string>
#include <vector>

#include "layers.hpp"

namespace bench {

struct Problems {
  std::vector<Layer> layers;
  std::vector<std::string> unused{};  ///< The columns and rows that were passed over.
};

/// Throws `std::runtime_error`, with the line and the value, for anything that it cannot read for certain.
[[nodiscard]] Problems parse_problems(std::string bytes);
[[nodiscard]] Problems read_problems(const std::string& path);

/// CSV that reads back as `layers`, but for their names. It has only those optional columns that a layer needs.
[[nodiscard]] std::string to_csv(const std::vector<Layer>& layers);

}  // namespace bench
