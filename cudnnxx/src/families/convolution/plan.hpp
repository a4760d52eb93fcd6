#pragma once

#include "backend/convolution.hpp"

namespace cudnnxx::detail {

/// The plan that the policy picks, divided or not. The target's device must be current.
[[nodiscard]] SharedPlan plan_convolution(const Target& target, const ConvolutionProblem& convolution,
                                          const Policy& policy);

}  // namespace cudnnxx::detail
