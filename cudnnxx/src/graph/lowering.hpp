#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// What the table of known faults takes a node for. A product's operands change after its node is made, as casts are
/// folded and batches merged.
[[nodiscard]] std::optional<Subject> subject_of(const Program& program, const Node& node);

/// The engines that cuDNN offers for the program as it stands. That it offers one does not mean that it is right.
[[nodiscard]] std::vector<Candidate> cudnn_candidates(const Program& program, const Target& target, Search search);

}  // namespace cudnnxx::detail::builder
