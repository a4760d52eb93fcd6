#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "layers.hpp"

namespace bench {

/// The layers in a CSV file as a spreadsheet saves it; docs/benchmarks.md has the rules. Throws `std::runtime_error`,
/// with the line and the value, for anything that it cannot read for certain.
[[nodiscard]] std::vector<Layer> parse_layers(std::string_view bytes);
[[nodiscard]] std::vector<Layer> read_layers(const std::string& path);

}  // namespace bench
