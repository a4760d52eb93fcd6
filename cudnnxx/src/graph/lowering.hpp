#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// The engines that cuDNN offers for the program as it stands. That it offers one does not mean that it is right.
[[nodiscard]] std::vector<Candidate> cudnn_candidates(const Program& program, const Target& target, Search search);

}  // namespace cudnnxx::detail::builder
