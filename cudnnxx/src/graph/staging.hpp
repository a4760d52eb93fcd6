#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// For a product with other operations: the fused engines that take it once its inputs that are misaligned or have gaps
/// are copied to the workspace. That spares the product's own trip through memory.
[[nodiscard]] std::vector<Candidate> staged_candidates(Program program, const Target& target, Search search);

}  // namespace cudnnxx::detail::builder
