#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// The mean and the deviation of each column of a packed (rows, channels) array, from sums that a library has made. It
/// reads `x` only for channels whose mean is so far from zero that those have lost the variance. Only for a GPU.
struct GivenMoments {
  std::int64_t rows = 0;
  std::int64_t channels = 0;
  const Half* x = nullptr;
  const float* sums = nullptr;  ///< (2, parts, channels), which add up to the sums of x and of its square.
  std::int64_t parts = 1;
  float* mean = nullptr;
  float* deviation = nullptr;
};

void launch(const GivenMoments& args, const Queue& queue);

}  // namespace kernels
