#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// How a window slides along one dimension.
struct Window {
  int input = 0;
  int output = 0;
  int size = 1;
  int stride = 1;
  int padding = 0;
  int dilation = 1;

  /// Where tap `tap` of output `at` falls in the input; outside [0, input) it is padding.
  [[nodiscard]] KERNELS_PORTABLE int source(int at, int tap) const {
    return (at * stride) - padding + (tap * dilation);
  }
  [[nodiscard]] KERNELS_PORTABLE bool holds(int position) const { return position >= 0 && position < input; }
  /// The outputs in [first_over(p), end_over(p)) are those whose windows span input position p.
  [[nodiscard]] KERNELS_PORTABLE int first_over(int position) const {
    const int beyond = position + padding - ((size - 1) * dilation);
    return beyond <= 0 ? 0 : (beyond + stride - 1) / stride;
  }
  [[nodiscard]] KERNELS_PORTABLE int end_over(int position) const {
    const int end = ((position + padding) / stride) + 1;
    return end < output ? end : output;
  }
};

/// The sizes of a pooling over packed NHWC images. One input plane has fewer than 2^31 pixels.
struct Pooling {
  Type type{};
  std::int64_t batch = 0;
  std::int64_t channels = 0;
  Window rows{};
  Window columns{};
};

/// The maximum of each window, and in `winners` its pixel (row * width + column). NaN propagates; the first of equals
/// wins.
struct MaxPool {
  Pooling shape{};
  const void* x = nullptr;
  void* y = nullptr;
  std::int32_t* winners = nullptr;
};

/// Sends each element of `dy` to its winner, and zero to the rest of `dx`.
struct MaxPoolBackward {
  Pooling shape{};
  const void* dy = nullptr;
  const std::int32_t* winners = nullptr;
  void* dx = nullptr;
};

void launch(const MaxPool& args, const Queue& queue);
void launch(const MaxPoolBackward& args, const Queue& queue);

}  // namespace kernels
