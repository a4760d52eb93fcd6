#pragma once

#include <vector>

#include "base/convolution.hpp"
#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// A convolution's slots, the same in every direction.
enum ConvolutionSlot : std::size_t { input_slot, filter_slot, output_slot };

[[nodiscard]] std::vector<Slot> slots_of(const ConvolutionProblem& problem);

/// The convolution as one cuDNN operation over the whole batch. With `exact_in_tf32`, the float data is known to hold
/// only values of a half type, which TF32 does not round.
[[nodiscard]] Problem undivided(const ConvolutionProblem& convolution, bool exact_in_tf32 = false);

}  // namespace cudnnxx::detail
