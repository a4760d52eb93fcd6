#pragma once

#include <cstdint>

#include "kernels/folds.hpp"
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
struct Summing : Total<T> {
  template <class Element>
  KERNELS_PORTABLE void take(const Reduce& /*args*/, Element x, std::int64_t /*at*/) {
    this->add(convert<T>(x));
  }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const {
    const bool divides = Real<T> && args.kind == Reduce::Kind::mean;
    store(args, at, divides ? this->value / static_cast<T>(args.length) : this->value);
  }
};

/// The running state of squares and root.
template <class T>
struct alignas(16) Squaring : Squares<T> {
  template <class Element>
  KERNELS_PORTABLE void take(const Reduce& /*args*/, Element x, std::int64_t /*at*/) {
    this->add(convert<T>(x));
  }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const {
    store(args, at, this->over(static_cast<T>(args.divisor), args.kind == Reduce::Kind::root));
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

/// The running state of max and min.
template <class T>
struct Extreme : Greatest<T> {
  template <class Element>
  KERNELS_PORTABLE void take(const Reduce& args, Element x, std::int64_t /*at*/) {
    this->add(score(args, convert<T>(x)));
  }
  KERNELS_PORTABLE void finish(const Reduce& args, std::int64_t at) const { store(args, at, score(args, this->value)); }
};

/// The running state of argmax and argmin. The lowest index wins a tie, so if nothing beats the empty state, 0 is
/// right.
template <class T>
struct Winner {
  T best = Greatest<T>{}.value;
  std::int64_t index = 0;

  /// Elements are added in the order of their places.
  template <class Element>
  KERNELS_PORTABLE void take(const Reduce& args, Element x, std::int64_t at) {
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
  if (kind == Reduce::Kind::sum || kind == Reduce::Kind::mean) return body(Summing<T>{});
  if (kind == Reduce::Kind::max || kind == Reduce::Kind::min) return body(Extreme<T>{});
  if (kind == Reduce::Kind::argmax || kind == Reduce::Kind::argmin) return body(Winner<T>{});
  if constexpr (Real<T>) body(Squaring<T>{});
}

void launch(const Reduce& args, const Queue& queue);

}  // namespace kernels
