#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

using Reason = std::optional<std::string>;

/// Why cuDNN must not even be asked. A crash in its heuristics or a fault on the GPU ends the process, so it cannot be
/// left for a check to find.
[[nodiscard]] Reason danger(const Program& program);

/// Why this one of cuDNN's engines must not run a program that has passed the above, if it must not.
[[nodiscard]] Reason danger(const Program& program, const Candidate& engine);

/// The parts of those that do not concern the operands' memory.
[[nodiscard]] Reason danger_in_operations(const Program& program);
[[nodiscard]] Reason danger_in_operations(const Program& program, const Candidate& engine);

}  // namespace cudnnxx::detail::builder
