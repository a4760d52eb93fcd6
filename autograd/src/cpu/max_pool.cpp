#include <algorithm>
#include <limits>

#include "cpu/cpu.hpp"
#include "kernels/max_pool.hpp"

namespace autograd::detail::cpu {
namespace {

template <class T>
void challenge(const T* x, std::int32_t pixel, T* best, std::int32_t* winner, std::int64_t channels) {
#pragma omp simd
  for (std::int64_t c = 0; c < channels; ++c) {
    // Summed, not short-circuited, so that the loop has no branch.
    const bool wins = int{x[c] > best[c]} + int{kernels::is_nan(x[c])} + int{winner[c] < 0} > 0;
    const T value = wins ? x[c] : best[c];
    const std::int32_t place = wins ? pixel : winner[c];
    best[c] = value;
    winner[c] = place;
  }
}

template <class T>
void max_pool(const kernels::MaxPool& call) {
  const kernels::Window& rows = call.shape.rows;
  const kernels::Window& columns = call.shape.columns;
  const std::int64_t channels = call.shape.channels;
  const std::int64_t lines = call.shape.batch * rows.output;
#pragma omp parallel for schedule(static) if (lines * columns.output * channels > parallel_grain)
  for (std::int64_t line = 0; line < lines; ++line) {
    const T* const image = static_cast<const T*>(call.x) + (line / rows.output * rows.input * columns.input * channels);
    T* const best = static_cast<T*>(call.y) + (line * columns.output * channels);
    std::int32_t* const winners = call.winners + (line * columns.output * channels);
    std::fill_n(best, columns.output * channels, -std::numeric_limits<T>::infinity());
    std::fill_n(winners, columns.output * channels, -1);
    for (int i = 0; i < rows.size; ++i) {
      const int row = rows.source(static_cast<int>(line % rows.output), i);
      for (int at = 0; at < columns.output && rows.holds(row); ++at) {
        for (int j = 0; j < columns.size; ++j) {
          if (!columns.holds(columns.source(at, j))) continue;
          const int pixel = (row * columns.input) + columns.source(at, j);
          challenge(image + (pixel * channels), pixel, best + (at * channels), winners + (at * channels), channels);
        }
      }
    }
  }
}

template <class T>
void max_pool_backward(const kernels::MaxPoolBackward& call) {
  const std::int64_t channels = call.shape.channels;
  const std::int64_t input_size = channels * call.shape.rows.input * call.shape.columns.input;
  const std::int64_t output_size = channels * call.shape.rows.output * call.shape.columns.output;
#pragma omp parallel for schedule(static) if (call.shape.batch * input_size > parallel_grain)
  for (std::int64_t image = 0; image < call.shape.batch; ++image) {
    T* const dx = static_cast<T*>(call.dx) + (image * input_size);
    std::fill_n(dx, input_size, T{0});
    for (std::int64_t at = image * output_size; at < (image + 1) * output_size; at += channels) {
      for (std::int64_t c = 0; c < channels; ++c) {
        const std::int32_t winner = call.winners[at + c];
        if (winner >= 0) dx[(winner * channels) + c] += static_cast<const T*>(call.dy)[at + c];
      }
    }
  }
}

}  // namespace

template <>
void run(const kernels::MaxPool& call) {
  kernels::dispatch_float(call.shape.type, [&]<class T>(T) { max_pool<T>(call); });
}

template <>
void run(const kernels::MaxPoolBackward& call) {
  kernels::dispatch_float(call.shape.type, [&]<class T>(T) { max_pool_backward<T>(call); });
}

}  // namespace autograd::detail::cpu
