#include "kernels/max_pool.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "device/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::Pooling;

/// The taps of a whole row of outputs. Those along the row are the same in every row, and are listed once.
class RowTaps {
 public:
  explicit RowTaps(const Pooling& shape) : across_(shape), columns_(shape.windows[2]) {
    across_.windows[2] = {};
    const Pooling along{.windows = {{{}, {}, columns_}}};
    for (int column = 0; column < columns_.output; ++column) {
      for_each_tap(along, {0, 0, column}, [&](std::int64_t pixel, int tap) {
        taps_.push_back({pixel * shape.channels, column * shape.channels, tap});
      });
    }
  }

  /// The rows of one image's outputs, over all of its depth.
  [[nodiscard]] std::int64_t rows() const { return across_.output().count(); }
  /// The elements of one.
  [[nodiscard]] std::int64_t length() const { return columns_.output * across_.channels; }

  /// Calls `visit(offset in the input image, offset in the output row, tap)`, in order for each output.
  template <class Visit>
  void for_each(std::int64_t row, const Visit& visit) const {
    for_each_tap(across_, across_.output().pixel(row), [&](std::int64_t input_row, int outer_tap) {
      const std::int64_t start = input_row * columns_.input * across_.channels;
      const int first_tap = outer_tap * columns_.size;
      for (const Tap& tap : taps_) visit(start + tap.input, tap.output, first_tap + tap.number);
    });
  }

 private:
  struct Tap {
    std::int64_t input;
    std::int64_t output;
    int number;
  };

  Pooling across_;
  kernels::Window columns_;
  std::vector<Tap> taps_;
};

template <class T>
void challenge(const T* x, const T* order, std::int32_t tap, std::int32_t none, T* best, std::int32_t* winner,
               std::int64_t channels) {
#pragma omp simd
  for (std::int64_t c = 0; c < channels; ++c) {
    // Not short-circuited, so that the loop has no branch.
    const bool wins = (x[c] * order[c] > best[c] * order[c]) | kernels::is_nan(x[c]) | (winner[c] == none);
    const T value = wins ? x[c] : best[c];
    const std::int32_t place = wins ? tap : winner[c];
    best[c] = value;
    winner[c] = place;
  }
}

template <class T, class Winner>
void max_pool(const kernels::MaxPool& call) {
  const Pooling& shape = call.shape;
  const RowTaps taps{shape};
  const std::int64_t length = taps.length();
  const auto none = static_cast<std::int32_t>(shape.taps().count());
  std::vector<T> order(shape.channels, 1);
  if (const T* const scale = static_cast<const T*>(call.scale))
    std::transform(scale, scale + shape.channels, order.begin(), kernels::direction<T>);
#pragma omp parallel if (shape.batch * taps.rows() * length > parallel_grain)
  {
    // Until a row is done its winners are int32, so that they and the values fill vectors alike.
    std::vector<std::int32_t> winners(length);
#pragma omp for schedule(static)
    for (std::int64_t row = 0; row < shape.batch * taps.rows(); ++row) {
      const T* const x = static_cast<const T*>(call.x) + (row / taps.rows() * shape.input().count() * shape.channels);
      T* const best = static_cast<T*>(call.y) + (row * length);
      std::fill_n(best, length, -std::numeric_limits<T>::infinity());
      std::ranges::fill(winners, none);
      taps.for_each(row % taps.rows(), [&, channels = shape.channels](std::int64_t from, std::int64_t to, int tap) {
        challenge(x + from, order.data(), tap, none, best + to, winners.data() + to, channels);
      });
      std::copy_n(winners.data(), length, static_cast<Winner*>(call.winners) + (row * length));
    }
  }
}

template <class T>
void collect(const T* dy, const std::int32_t* winner, std::int32_t tap, T* dx, std::int64_t channels) {
#pragma omp simd
  for (std::int64_t c = 0; c < channels; ++c) {
    const T gradient = dy[c];
    dx[c] += winner[c] == tap ? gradient : T{0};
  }
}

/// Applies the coefficients `k` to the `count` elements of one image.
template <class T>
void finish(const T* k, const T* x, T* dx, std::int64_t count, std::int64_t channels) {
  for (std::int64_t at = 0; at < count; at += channels) {
#pragma omp simd
    for (std::int64_t c = 0; c < channels; ++c)
      dx[at + c] = (k[c] * dx[at + c]) + ((k[channels + c] * x[at + c]) + k[(2 * channels) + c]);
  }
}

/// Windows overlap, so each image belongs to one thread.
template <class T, class Winner>
void max_pool_backward(const kernels::MaxPoolBackward& call) {
  const Pooling& shape = call.shape;
  const RowTaps taps{shape};
  const std::int64_t image_size = shape.input().count() * shape.channels;
#pragma omp parallel if (shape.batch * image_size > parallel_grain)
  {
    std::vector<std::int32_t> winners(taps.length());
#pragma omp for schedule(static)
    for (std::int64_t image = 0; image < shape.batch; ++image) {
      T* const dx = static_cast<T*>(call.dx) + (image * image_size);
      std::fill_n(dx, image_size, T{0});
      for (std::int64_t row = 0; row < taps.rows(); ++row) {
        const std::int64_t first = ((image * taps.rows()) + row) * taps.length();
        const T* const dy = static_cast<const T*>(call.dy) + first;
        std::copy_n(static_cast<const Winner*>(call.winners) + first, winners.size(), winners.data());
        taps.for_each(row, [&, channels = shape.channels](std::int64_t to, std::int64_t from, int tap) {
          collect(dy + from, winners.data() + from, tap, dx + to, channels);
        });
      }
      if (const T* const k = static_cast<const T*>(call.coefficients)) {
        finish(k, static_cast<const T*>(call.x) + (image * image_size), dx, image_size, shape.channels);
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
