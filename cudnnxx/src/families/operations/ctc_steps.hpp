#pragma once

#include <cudnnxx/operations/ctc_loss.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// cuDNN's CTC loss, which gives 0 for a sample with no labels and follows labels and lengths out of bounds, between
/// the steps that put that right.
[[nodiscard]] SharedExecutable with_ctc_steps(const CtcLoss& ctc, const Target& target, SharedExecutable call);

}  // namespace cudnnxx::detail
