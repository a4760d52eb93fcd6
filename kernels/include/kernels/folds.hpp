// The running states of reductions. Each starts empty, takes elements with `add`, and takes in another with `merge`.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/number.hpp"

namespace kernels {

template <class T>
struct Total {
  T value = 0;

  KERNELS_PORTABLE void add(T x) { value += x; }
  KERNELS_PORTABLE void merge(Total other) { value += other.value; }
};

/// Whether `a` is higher than `b`. A NaN is higher than any number.
template <class T>
KERNELS_PORTABLE bool beats(T a, T b) {
  const bool differs_upwards = !(a <= b);
  const bool can_lose = !is_nan(b);
  return differs_upwards && can_lose;
}

template <class T>
struct Greatest {
  T value = Real<T> ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::lowest();

  KERNELS_PORTABLE void add(T x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(x));
      return;
    }
#endif
    value = beats(x, value) ? x : value;
  }
  KERNELS_PORTABLE void merge(Greatest other) { add(other.value); }
};

/// Sums at three scales, so only a result that is out of range is lost.
template <class T>
struct Squares {
  T plain = 0;
  T shrunk = 0;
  T grown = 0;

  KERNELS_PORTABLE void add(T x) {
#ifdef __CUDA_ARCH__
    const T small = x * (1 / range_step<T>);
#else
    // The others count for nothing once the plain sum has overflowed, and a CPU is slow to underflow.
    const T small = (x * x > range_step<T> ? x : 0) * (1 / range_step<T>);
#endif
    const T large = x * range_step<T>;
    merge({x * x, small * small, large * large});
  }
  KERNELS_PORTABLE void merge(Squares other) {
    *this = {plain + other.plain, shrunk + other.shrunk, grown + other.grown};
  }

  /// The sum over `divisor`, or the square root of that.
  [[nodiscard]] KERNELS_PORTABLE T over(T divisor, bool takes_root) const {
    const bool is_over = plain > std::numeric_limits<T>::max();
    const bool is_under = plain < 1 / range_step<T>;
    const T unit = is_over ? range_step<T> : is_under ? 1 / range_step<T> : 1;
    const T share = (is_over ? shrunk : is_under ? grown : plain) / divisor;
    return (takes_root ? std::sqrt(share) : share * unit) * unit;
  }
};

/// What a mean and a variance are made from: sums about an origin among the elements. Merging takes no division, which
/// a GPU would wait for.
struct Moments {
  double count = 0;
  double origin = 0;
  double sum = 0;
  double squares = 0;

  KERNELS_PORTABLE void merge(const Moments& other) {
    origin = count == 0 ? other.origin : origin;
    const double shift = other.origin - origin;
    const double shifted = other.sum + (other.count * shift);
    squares += other.squares + (shift * (other.sum + shifted));
    sum += shifted;
    count += other.count;
  }

  [[nodiscard]] KERNELS_PORTABLE double mean() const { return origin + (sum / count); }
  [[nodiscard]] KERNELS_PORTABLE double variance() const {
    const double spread = (squares / count) - ((sum / count) * (sum / count));
    return spread < 0 ? 0 : spread;
  }
  [[nodiscard]] KERNELS_PORTABLE double deviation() const { return std::sqrt(variance()); }
};

/// Sums about the first element, so that a mean far from zero costs no digits.
template <class T>
struct Offsets {
  T origin = 0;
  T sum = 0;
  T squares = 0;

  KERNELS_PORTABLE void add(T x, bool is_first) {
    origin = is_first ? x : origin;
    sum += x - origin;
    squares += (x - origin) * (x - origin);
  }

  /// False if the squares have left the range of floats, or the first element was so far from the others that the
  /// variance has lost over 6 bits. `Offsets<double>` of floats is always sound.
  [[nodiscard]] KERNELS_PORTABLE bool is_sound(T count) const {
    const bool is_in_range = squares > T(0x1p-100) && squares < T(0x1p100);
    const bool is_near = sum * sum <= T(63. / 64) * count * squares;
    const bool is_level = squares == 0 && sum == 0;
    const bool could_vary = origin == 0 || origin * origin > T(0x1p-60);
    return (is_in_range && is_near) || (is_level && could_vary);
  }

  [[nodiscard]] KERNELS_PORTABLE Moments moments(T count) const { return {count, origin, sum, squares}; }
};

}  // namespace kernels
