#include "kernels/max_pool.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "cpu/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::Grid;
using kernels::Pooling;

template <class T>
void challenge(const T* x, std::int32_t tap, std::int32_t none, T* best, std::int32_t* winner, std::int64_t channels) {
#pragma omp simd
  for (std::int64_t c = 0; c < channels; ++c) {
    // Summed, not short-circuited, so that the loop has no branch.
    const bool wins = int{x[c] > best[c]} + int{kernels::is_nan(x[c])} + int{winner[c] == none} > 0;
    const T value = wins ? x[c] : best[c];
    const std::int32_t place = wins ? tap : winner[c];
    best[c] = value;
    winner[c] = place;
  }
}

template <class T, class Winner>
void max_pool(const kernels::MaxPool& call) {
  const Pooling& shape = call.shape;
  const Grid output = shape.output();
  const auto none = static_cast<std::int32_t>(shape.taps().count());
  const std::int64_t lines = shape.batch * output.depth * output.rows;
  const std::int64_t length = output.columns * shape.channels;
#pragma omp parallel if (lines * length > parallel_grain)
  {
    // Winners as wide as the values keep the comparison in one kind of vector.
    std::vector<std::int32_t> winners(length);
#pragma omp for schedule(static)
    for (std::int64_t line = 0; line < lines; ++line) {
      const std::int64_t first = line * output.columns;
      const T* const image =
          static_cast<const T*>(call.x) + (first / output.count() * shape.input().count() * shape.channels);
      T* const best = static_cast<T*>(call.y) + (line * length);
      std::fill_n(best, length, -std::numeric_limits<T>::infinity());
      std::ranges::fill(winners, none);
      for (kernels::Pixel at = output.pixel(first % output.count()); at[2] < output.columns; ++at[2]) {
        const std::int64_t to = at[2] * shape.channels;
        for_each_tap(shape, at, [&](std::int64_t pixel, int tap) {
          challenge(image + (pixel * shape.channels), tap, none, best + to, winners.data() + to, shape.channels);
        });
      }
      std::ranges::copy(winners, static_cast<Winner*>(call.winners) + (line * length));
    }
  }
}

template <class T, class Winner>
void max_pool_backward(const kernels::MaxPoolBackward& call) {
  const Pooling& shape = call.shape;
  const std::array<kernels::Window, 3>& windows = shape.windows;
  const std::int64_t channels = shape.channels;
  const Grid input = shape.input();
  const Grid output = shape.output();
  const std::int64_t none = shape.taps().count();
  std::vector<std::int64_t> offsets(none);
  for (std::int64_t tap = 0; tap < none; ++tap) {
    const auto [k, i, j] = shape.taps().pixel(tap);
    offsets[tap] = input.index(k * windows[0].dilation, i * windows[1].dilation, j * windows[2].dilation) * channels;
  }
#pragma omp parallel for schedule(static) if (shape.batch * input.count() * channels > parallel_grain)
  for (std::int64_t image = 0; image < shape.batch; ++image) {
    T* const dx = static_cast<T*>(call.dx) + (image * input.count() * channels);
    std::fill_n(dx, input.count() * channels, T{0});
    for (std::int64_t pixel = 0; pixel < output.count(); ++pixel) {
      const auto [k, i, j] = output.pixel(pixel);
      const std::int64_t corner = input.index(windows[0].start(k), windows[1].start(i), windows[2].start(j)) * channels;
      const std::int64_t from = ((image * output.count()) + pixel) * channels;
      const Winner* const winners = static_cast<const Winner*>(call.winners) + from;
      const T* const dy = static_cast<const T*>(call.dy) + from;
      for (std::int64_t c = 0; c < channels; ++c) {
        if (winners[c] != none) dx[corner + offsets[winners[c]] + c] += dy[c];
      }
    }
  }
}

/// Calls `body(T{}, Winner{})`.
template <class Body>
void dispatch_types(const Pooling& shape, const Body& body) {
  kernels::dispatch_float(shape.type, [&](auto value) {
    has_byte_winners(shape) ? body(value, std::uint8_t{}) : body(value, std::int32_t{});
  });
}

}  // namespace

template <>
void run(const kernels::MaxPool& call) {
  dispatch_types(call.shape, [&]<class T, class Winner>(T, Winner) { max_pool<T, Winner>(call); });
}

template <>
void run(const kernels::MaxPoolBackward& call) {
  dispatch_types(call.shape, [&]<class T, class Winner>(T, Winner) { max_pool_backward<T, Winner>(call); });
}

template <>
void run(const kernels::MaxPoolSelect& call) {
  const std::int64_t count = call.shape.batch * call.shape.output().count() * call.shape.channels;
  kernels::dispatch_float(call.shape.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (count > parallel_grain)
    for (std::int64_t element = 0; element < count; ++element) kernels::select_winner<T>(call, element);
  });
}

}  // namespace autograd::detail::cpu
