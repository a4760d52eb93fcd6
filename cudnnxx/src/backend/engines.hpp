#pragma once

#include "backend/graph.hpp"

namespace cudnnxx::detail::backend {

/// The candidates for a finalised operation graph; see `Graph::candidates`.
[[nodiscard]] std::vector<Candidate> engines_for(const Descriptor& graph, const std::vector<Graph::Binding>& bindings,
                                                 const Target& target, Search search, bool float_data);

/// Builds the execution plan for one engine configuration.
[[nodiscard]] SharedExecutable build_engine(const Descriptor& configuration, std::vector<Graph::Binding> bindings,
                                            const Target& target);

}  // namespace cudnnxx::detail::backend
