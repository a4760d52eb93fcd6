#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Reduces the middle dimension of a packed (outer, length, inner) array to give a packed (outer, inner) one.
struct Reduce {
  enum class Kind : std::uint8_t { sum, mean, max, min, argmax, argmin };

  Kind kind{};
  std::int64_t outer = 0;
  std::int64_t length = 0;  ///< May be 0 only for sum and mean.
  std::int64_t inner = 0;
  const void* input = nullptr;
  Type input_type{};
  void* output = nullptr;
  Type output_type{};
};

/// Writes `value` as element `at` of the output.
template <class T>
KERNELS_PORTABLE void store(const Reduce& args, std::int64_t at, T value) {
  dispatch(args.output_type, [&]<class Out>(Out) { static_cast<Out*>(args.output)[at] = convert<Out>(value); });
}

/// The running state of sum and mean.
template <class T>
struct Total {
  T value;

  static KERNELS_PORTABLE Total empty() { return {0}; }
  template <class Element>
  KERNELS_PORTABLE void add(const Reduce& /*args*/, Element x, std::int64_t /*at*/) {
    value += convert<T>(x);
  }
  KERNELS_PORTABLE void merge(const Reduce& /*args*/, Total other) { value += other.value; }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const {
    if constexpr (Real<T>) {
      store(args, at, args.kind == Reduce::Kind::mean ? value / static_cast<T>(args.length) : value);
    } else {
      store(args, at, value);
    }
  }
};

/// The running state of the other kinds. A NaN beats any number, and the lowest index wins a tie.
template <class T>
struct Extreme {
  T value;
  std::int64_t index;

  static KERNELS_PORTABLE Extreme empty() { return {0, -1}; }
  /// Elements are added in the order of their places.
  template <class Element>
  KERNELS_PORTABLE void add(const Reduce& args, Element x, std::int64_t at) {
    if (index < 0 || beats(args, convert<T>(x), value)) *this = {convert<T>(x), at};
  }
  KERNELS_PORTABLE void merge(const Reduce& args, Extreme other) {
    if (other.index < 0) return;
    if (index < 0 || (other.index < index ? !beats(args, value, other.value) : beats(args, other.value, value))) {
      *this = other;
    }
  }
  static KERNELS_PORTABLE bool beats(const Reduce& args, T a, T b) {
    const bool largest = args.kind == Reduce::Kind::max || args.kind == Reduce::Kind::argmax;
    return !is_nan(b) && !(largest ? a <= b : a >= b);
  }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const {
    if (args.kind == Reduce::Kind::argmax || args.kind == Reduce::Kind::argmin) {
      store(args, at, index);
    } else {
      store(args, at, value);
    }
  }
};

void launch(const Reduce& args, const Queue& queue);

}  // namespace kernels
