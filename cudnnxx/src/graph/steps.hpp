#pragma once

// A program in steps that need nothing clever of cuDNN: it computes each product alone, on packed operands, and
// generated kernels do the rest.

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// What the program writes, computed by our own kernels alone.
[[nodiscard]] std::vector<generator::Output> outputs_of(const Program& program);

/// "steps" and, for a program with products, "steps:own", which needs no cuDNN at all. The products are planned under
/// `policy`.
[[nodiscard]] std::vector<Candidate> stepwise_candidates(const std::shared_ptr<const Program>& program,
                                                         const Target& target, const Policy& policy);

}  // namespace cudnnxx::detail::builder
