#pragma once

#include "device/calls.hpp"

namespace autograd::detail::cpu {

/// Runs the call and returns true if it is of the common kind that has a kernel of its own: planar, float32 with AVX2,
/// one group, an image for each thread, and result channels in multiples of 16.
bool try_direct_convolution(const ConvolutionCall& call);

}  // namespace autograd::detail::cpu
