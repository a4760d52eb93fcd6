#pragma once

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// The candidate, whose build now also throws what a run would. Many of cuDNN's calls say what they do not support
/// only when they are made, so the build makes them on a stream that is being captured, and drops the capture. The
/// GPU does no work, and the operands are addresses with no memory behind them.
[[nodiscard]] Candidate rehearsed(Candidate candidate, const Target& target, std::vector<Slot> slots);

}  // namespace cudnnxx::detail
