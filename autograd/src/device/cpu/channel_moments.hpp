#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "device/cpu.hpp"
#include "kernels/folds.hpp"

namespace autograd::detail::cpu {

using kernels::Moments;

/// Those of each column of a packed, nonempty (rows, channels) array, in one pass and whatever the number of threads.
/// Each short stretch is summed about its own first row, so that neither a mean far from zero nor an outlier costs
/// digits.
template <class T>
std::vector<Moments> channel_moments(const T* x, std::int64_t rows, std::int64_t channels) {
  constexpr std::int64_t stretch = 128;
  const std::int64_t parts = std::clamp<std::int64_t>(std::min(rows * channels / parallel_grain, rows), 1, 64);
  std::vector<Moments> moments(parts * channels);
  std::vector<double> scratch(parts * 3 * channels);
#pragma omp parallel for schedule(static) if (parts > 1)
  for (std::int64_t part = 0; part < parts; ++part) {
    double* const origins = &scratch[part * 3 * channels];
    double* const sums = origins + channels;
    double* const squares = sums + channels;
    const std::int64_t end = rows * (part + 1) / parts;
    for (std::int64_t first = rows * part / parts; first < end; first += stretch) {
      const std::int64_t length = std::min(stretch, end - first);
      std::fill_n(std::copy_n(x + (first * channels), channels, origins), 2 * channels, 0);
      for (std::int64_t row = first + 1; row < first + length; ++row) {
#pragma omp simd
        for (std::int64_t c = 0; c < channels; ++c) {
          const double offset = x[(row * channels) + c] - origins[c];
          sums[c] += offset;
          squares[c] += offset * offset;
        }
      }
      const auto count = static_cast<double>(length);
      for (std::int64_t c = 0; c < channels; ++c) {
        const double drift = sums[c] / count;
        moments[(part * channels) + c].merge({count, origins[c] + drift, 0, squares[c] - (sums[c] * drift)});
      }
    }
  }
  for (std::int64_t i = channels; i < parts * channels; ++i) moments[i % channels].merge(moments[i]);
  moments.resize(channels);
  return moments;
}

}  // namespace autograd::detail::cpu
