#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// Why cuDNN must not even be asked. A crash in its heuristics or a fault on the GPU ends the process, so it cannot be
/// left for a check to find.
[[nodiscard]] std::optional<std::string> danger(const Program& program);

/// Why this one of cuDNN's engines must not run a program that has passed the above, if it must not.
[[nodiscard]] std::optional<std::string> danger(const Program& program, const Candidate& engine);

}  // namespace cudnnxx::detail::builder
