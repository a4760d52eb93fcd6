#pragma once

// A whole program as one of cuDNN's engines.

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// cuDNN's operations convert their own results, and most of its patterns have no separate conversion. So an operation
/// takes over the cast that follows it, unless that would change a value that something else reads or skip a rounding.
[[nodiscard]] Program without_casts(Program program);

/// The engines for the first form of the program that has any. Those that the tests do not prove are marked so.
[[nodiscard]] std::vector<Candidate> fused_candidates(const Program& given, const Target& target, Search search);

}  // namespace cudnnxx::detail::builder
