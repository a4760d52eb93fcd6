#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Reduces the middle dimension of a packed (outer, length, inner) array to give a packed (outer, inner) one.
struct Reduce {
  enum class Kind : std::uint8_t {
    sum,
    mean,
    max,
    min,
    argmax,
    argmin,
    squares,  ///< Of reals: the sum of their squares over `divisor`.
    root,     ///< The square root of that.
  };

  Kind kind{};
  std::int64_t outer = 0;
  std::int64_t length = 0;  ///< Not 0 for the kinds that choose an element.
  std::int64_t inner = 0;
  const void* input = nullptr;
  Type input_type{};
  void* output = nullptr;
  Type output_type{};
  double divisor = 1;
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
  KERNELS_PORTABLE void merge(Total other) { value += other.value; }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const {
    if constexpr (Real<T>) {
      store(args, at, args.kind == Reduce::Kind::mean ? value / static_cast<T>(args.length) : value);
    } else {
      store(args, at, value);
    }
  }
};

/// The running state of squares and root. It sums at three scales, so only a result that is out of range is lost.
template <class T>
struct alignas(16) Squares {
  T plain;
  T shrunk;
  T grown;

  static KERNELS_PORTABLE Squares empty() { return {0, 0, 0}; }
  template <class Element>
  KERNELS_PORTABLE void add(const Reduce& /*args*/, Element element, std::int64_t /*at*/) {
    const T x = convert<T>(element);
    // The others count for nothing once the plain sum has overflowed, and a CPU is slow to underflow.
    const T small = (x * x > range_step<T> ? x : 0) * (1 / range_step<T>);
    const T large = x * range_step<T>;
    merge({x * x, small * small, large * large});
  }
  KERNELS_PORTABLE void merge(Squares other) {
    *this = {plain + other.plain, shrunk + other.shrunk, grown + other.grown};
  }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const {
    const bool over = plain > std::numeric_limits<T>::max();
    const bool under = plain < 1 / range_step<T>;
    const T unit = over ? range_step<T> : under ? 1 / range_step<T> : 1;
    const T share = (over ? shrunk : under ? grown : plain) / static_cast<T>(args.divisor);
    store(args, at, (args.kind == Reduce::Kind::root ? std::sqrt(share) : share * unit) * unit);
  }
};

/// `x` as a score to maximise, or a score as the element that it came from.
template <class T>
KERNELS_PORTABLE T score(const Reduce& args, T x) {
  const bool smallest = args.kind == Reduce::Kind::min || args.kind == Reduce::Kind::argmin;
  if constexpr (Real<T>) {
    return x * (smallest ? T{-1} : T{1});
  } else {
    return smallest ? ~x : x;
  }
}

template <class T>
KERNELS_PORTABLE T lowest_score() {
  return Real<T> ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::lowest();
}

/// Whether score `a` is higher than `b`. A NaN is higher than any number.
template <class T>
KERNELS_PORTABLE bool beats(T a, T b) {
  const bool differs_upwards = !(a <= b);
  const bool can_lose = !is_nan(b);
  return differs_upwards && can_lose;
}

/// The running state of max and min.
template <class T>
struct Extreme {
  T best;

  static KERNELS_PORTABLE Extreme empty() { return {lowest_score<T>()}; }
  template <class Element>
  KERNELS_PORTABLE void add(const Reduce& args, Element x, std::int64_t /*at*/) {
    merge({score(args, convert<T>(x))});
  }
  KERNELS_PORTABLE void merge(Extreme other) { best = beats(other.best, best) ? other.best : best; }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const { store(args, at, score(args, best)); }
};

/// The running state of argmax and argmin. The lowest index wins a tie, so if nothing beats the empty state, 0 is
/// right.
template <class T>
struct Winner {
  T best;
  std::int64_t index;

  static KERNELS_PORTABLE Winner empty() { return {lowest_score<T>(), 0}; }
  /// Elements are added in the order of their places.
  template <class Element>
  KERNELS_PORTABLE void add(const Reduce& args, Element x, std::int64_t at) {
    const T other = score(args, convert<T>(x));
    const bool wins = beats(other, best);
    best = wins ? other : best;
    index = wins ? at : index;
  }
  KERNELS_PORTABLE void merge(Winner other) {
    if (other.index < index ? !beats(best, other.best) : beats(other.best, best)) *this = other;
  }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const { store(args, at, index); }
};

/// Calls `body` with the empty state for `kind`, over numbers of type `T`.
template <class T, class Body>
void dispatch_state(Reduce::Kind kind, const Body& body) {
  if (kind == Reduce::Kind::sum || kind == Reduce::Kind::mean) return body(Total<T>::empty());
  if (kind == Reduce::Kind::max || kind == Reduce::Kind::min) return body(Extreme<T>::empty());
  if (kind == Reduce::Kind::argmax || kind == Reduce::Kind::argmin) return body(Winner<T>::empty());
  if constexpr (Real<T>) body(Squares<T>::empty());
}

void launch(const Reduce& args, const Queue& queue);

}  // namespace kernels
