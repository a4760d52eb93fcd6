#pragma once

#include "convolution/shapes.hpp"

namespace cudnnxx::detail {

/// Whether an engine may be given padding that differs between the two ends. cuDNN 9.19 offers others for it, which
/// then compute wrong values with no error.
[[nodiscard]] bool trusts_uneven_padding(Direction direction, const Numerics& engine);

/// The convolution as one cuDNN operation over the whole batch. With `exact_in_tf32`, the float data is known to hold
/// only values of a half type, which TF32 does not round.
[[nodiscard]] Problem undivided(const ConvolutionProblem& convolution, bool exact_in_tf32 = false);

/// The plan that the policy picks, divided or not. The target's device must be current.
[[nodiscard]] SharedPlan plan_convolution(const Target& target, const ConvolutionProblem& convolution,
                                          const Policy& policy);

}  // namespace cudnnxx::detail
