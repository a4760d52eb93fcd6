#pragma once

#include <span>

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// The program's operations with their operands' types and broadcasts, but without sizes and parameters.
[[nodiscard]] std::string pattern_of(const Program& program);

/// Those for which the tests compare each of cuDNN's precompiled engines with a reference, over many sizes.
[[nodiscard]] std::span<const std::string_view> proven_patterns();

[[nodiscard]] bool is_proven(const Program& program);

}  // namespace cudnnxx::detail::builder
