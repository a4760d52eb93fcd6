#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"
#include "kernels/window.hpp"

namespace kernels {

/// A winner is the number of a tap in `shape.taps()`, or their count for a window that holds only padding. It is a
/// uint8 where that fits, and else an int32.
KERNELS_PORTABLE bool has_byte_winners(const Pooling& shape) { return shape.taps().count() <= UINT8_MAX; }

/// The maximum of each window, and its winner. NaN propagates; the first of equals wins.
struct MaxPool {
  Pooling shape{};
  const void* x = nullptr;
  void* y = nullptr;
  void* winners = nullptr;
  /// If not null, a Wide value for each channel, aligned to 16 bytes. The winner is then the x with the greatest
  /// x * scale: the least for a negative scale, and the first for a scale of zero.
  const void* scale = nullptr;
};

/// Sends each element of `dy` to its winner, and zero to the rest of `dx`.
struct MaxPoolBackward {
  Pooling shape{};
  const void* dy = nullptr;
  const void* winners = nullptr;
  void* dx = nullptr;
  /// If not null, (3, channels) Wide values k, and dx = k0 * (what was sent) + k1 * x + k2. Both are aligned to 16
  /// bytes.
  const void* coefficients = nullptr;
  const void* x = nullptr;
};

/// 1, 0 or -1, as a `scale` orders the values of its channel.
template <class T>
KERNELS_PORTABLE T direction(T scale) {
  return scale > 0 ? 1 : scale < 0 ? -1 : 0;
}

/// Takes from each window of `x` the element that `winners` names.
struct MaxPoolSelect {
  Pooling shape{};
  const void* x = nullptr;
  const void* winners = nullptr;
  void* y = nullptr;
};

/// Calls `visit(input pixel's index, tap)` for the taps of output pixel `at` that are not padding, in order.
KERNELS_PORTABLE_CALLER
template <class Visit>
KERNELS_PORTABLE void for_each_tap(const Pooling& shape, const Pixel& at, const Visit& visit) {
  const auto& [depth, rows, columns] = shape.windows;
  const Pixel start{depth.start(at[0]), rows.start(at[1]), columns.start(at[2])};
  const std::array<Interval, 3> taps{depth.taps(at[0]), rows.taps(at[1]), columns.taps(at[2])};
  for (int k = taps[0].first; k < taps[0].end; ++k) {
    for (int i = taps[1].first; i < taps[1].end; ++i) {
      for (int j = taps[2].first; j < taps[2].end; ++j) {
        visit(shape.input().index(start[0] + (k * depth.dilation), start[1] + (i * rows.dilation),
                                  start[2] + (j * columns.dilation)),
              static_cast<int>(shape.taps().index(k, i, j)));
      }
    }
  }
}

/// Writes one element of the result.
template <class T>
KERNELS_PORTABLE void select_winner(const MaxPoolSelect& args, std::int64_t element) {
  const Pooling& shape = args.shape;
  const std::int64_t pixel = element / shape.channels;
  const std::int64_t image = pixel / shape.output().count();
  const int winner = has_byte_winners(shape) ? static_cast<const std::uint8_t*>(args.winners)[element]
                                             : static_cast<const std::int32_t*>(args.winners)[element];
  T value{};
  if (winner < shape.taps().count()) {
    const Pixel at = shape.output().pixel(pixel % shape.output().count());
    const Pixel tap = shape.taps().pixel(winner);
    const auto source = [&](int d) { return shape.windows[d].start(at[d]) + (tap[d] * shape.windows[d].dilation); };
    const std::int64_t from = (image * shape.input().count()) + shape.input().index(source(0), source(1), source(2));
    value = static_cast<const T*>(args.x)[(from * shape.channels) + (element % shape.channels)];
  }
  static_cast<T*>(args.y)[element] = value;
}

void launch(const MaxPool& args, const Queue& queue);
void launch(const MaxPoolBackward& args, const Queue& queue);
void launch(const MaxPoolSelect& args, const Queue& queue);

}  // namespace kernels
