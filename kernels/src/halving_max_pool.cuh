#pragma once

#include "kernels/max_pool.hpp"

namespace kernels {

/// Whether a pooling is of the kind that has unrolled kernels: a half type, planar windows of 2x2 or 3x3 with stride 2,
/// and few enough pixels to number them in 32 bits.
bool halves(const Pooling& shape);

/// These also need channels in multiples of 8, and pointers aligned to 16 bytes.
void launch_halving(const MaxPool& args, const Queue& queue);
void launch_halving(const MaxPoolBackward& args, const Queue& queue);

}  // namespace kernels
