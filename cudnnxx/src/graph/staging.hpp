#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// For a product with other operations: the fused engines that take it if its operands that are misaligned or have gaps
/// go through the workspace. That spares the product its trip through memory in float.
[[nodiscard]] std::vector<Candidate> staged_candidates(Program program, const Target& target, Search search);

}  // namespace cudnnxx::detail::builder
