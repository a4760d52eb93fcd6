// Changes to the few numbers that steer training. Each is one thread's work, done on the device so that a graph can
// replay it.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Moves on to the next row of a ring, and maps each rate by its (gain, offset) there.
struct AdvanceSchedule {
  const double* ring = nullptr;  ///< (rows, count, 2)
  std::int64_t rows = 0;
  std::int64_t count = 0;
  std::int64_t* position = nullptr;
  double* rates = nullptr;

  KERNELS_PORTABLE void operator()() const {
    const double* const row = ring + (++*position % rows * count * 2);
    for (std::int64_t i = 0; i < count; ++i) rates[i] = (rates[i] * row[2 * i]) + row[(2 * i) + 1];
  }
};

/// Lowers the loss scale after an overflow, and raises it after `growth_interval` steps with none.
struct AdjustLossScale {
  double growth_factor = 0;
  double backoff_factor = 0;
  std::int64_t growth_interval = 0;
  const bool* overflow = nullptr;
  float* scale = nullptr;
  std::int64_t* clean_steps = nullptr;

  KERNELS_PORTABLE void operator()() const {
    if (!*overflow && ++*clean_steps < growth_interval) return;
    const double next = *scale * (*overflow ? backoff_factor : growth_factor);
    if (next <= std::numeric_limits<float>::max()) *scale = static_cast<float>(next);
    *clean_steps = 0;
  }
};

void launch(const AdvanceSchedule& args, const Queue& queue);
void launch(const AdjustLossScale& args, const Queue& queue);

}  // namespace kernels
