#pragma once

// Tensors given by a formula for one element: what cudnnxx's own kernels are generated from. Making a term computes
// nothing, and schedule.hpp decides which terms get memory.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/problem.hpp"

namespace cudnnxx::detail::generator {

using Extents = std::vector<std::int64_t>;

/// How far another right implementation of a formula may be from ours. It matters only to a check.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  /// Where an argument is not finite, any result will do.
  bool needs_finite = false;

  [[nodiscard]] bool is_exact() const noexcept { return relative == 0 && !needs_finite; }
};
inline constexpr Tolerance exact{};
/// A few roundings in float, or a denormal result flushed to zero.
inline constexpr Tolerance rounded{0x1p-16, 0x1p-125};
/// The GPU's approximate instructions, of which tanh has 11 bits.
inline constexpr Tolerance approximate{0x1p-10, 0x1p-10};

enum class Fold { none, sum, min, max };

struct Definition;
using Term = std::shared_ptr<const Definition>;

struct Read {
  Term term;
  /// Its coordinates, as C++ in the reader's own (i0, i1, ...) and its loops' counters (r0, r1, ...), and in
  /// integers read before it. One that is
  /// empty is the reader's, or 0 in a dimension of 1. One with a space in it may be out of range, and a fold then
  /// skips the turn.
  std::vector<std::string> at;
};

struct Definition {
  cudnnDataType_t type;
  /// Empty for a number.
  Extents dims;
  /// Those that it has if it is in memory.
  Extents strides;
  /// C++ in what is read (a, b, c), the coordinates and the counters. Half and FP8 types are floats in it.
  std::string formula;
  Tolerance tolerance;
  std::vector<Read> reads;

  /// Combines the formula's values over nested loops with these numbers of turns.
  Fold fold = Fold::none;
  Extents loops;
  /// The elements along the last axis share the turns out among them.
  bool is_partial = false;

  /// The operand that holds it.
  std::optional<std::size_t> slot;
  std::size_t alignment = Alignment::full;
  bool is_stored = false;
  /// Computes it in place of a formula. Its operands are what is read, then the result.
  SharedExecutable library;
};

[[nodiscard]] std::int64_t volume(const Extents& dims);
[[nodiscard]] bool is_integer(cudnnDataType_t type);
/// From the outermost in memory to the innermost.
[[nodiscard]] std::vector<int> axes_by_stride(Ints strides);
/// For a tensor with no gaps whose axes lie in memory in that order.
[[nodiscard]] Extents packed_strides(const Extents& dims, const std::vector<int>& order);
/// Whether they have one type and shape, and the same elements at the same offsets.
[[nodiscard]] bool same_memory(const Layout& a, const Layout& b);
/// A float as C++.
[[nodiscard]] std::string literal(double value);

[[nodiscard]] Term operand(std::size_t slot, const Slot& described);
/// A double, which `arithmetic` rounds to the type that it computes in.
[[nodiscard]] Term constant(double value);

/// The formula at each element of the inputs, whose dimensions of 1 are repeated.
[[nodiscard]] Term map(cudnnDataType_t type, std::string formula, const std::vector<Term>& inputs, Tolerance tolerance);
/// The same in float, or in double if an input other than a number is.
[[nodiscard]] Term arithmetic(std::string formula, std::vector<Term> inputs, Tolerance tolerance = rounded);
/// Rounds to the nearest. An integer type saturates, and takes NaN as 0. FP8 saturates too.
[[nodiscard]] Term convert(cudnnDataType_t type, const Term& x);

/// A formula of the coordinates alone, in the type and shape of `result`.
[[nodiscard]] Term tabulate(const Layout& result, std::string formula);
/// A fold in the type and shape of `result`. A minimum or maximum keeps NaN.
[[nodiscard]] Term gather(const Layout& result, Fold fold, Extents loops, std::string formula, std::vector<Read> reads,
                          Tolerance tolerance = exact);
/// Folds in float the axes that are 1 in `dims`.
[[nodiscard]] Term reduce(Fold fold, const Term& x, Ints dims);

/// x in memory as `layout` says, which may repeat its dimensions of 1: x itself if it is there already.
[[nodiscard]] Term staged(const Term& x, const Layout& layout);
/// What `library` makes of staged inputs, in the operand `slot` if there is one.
[[nodiscard]] Term call(SharedExecutable library, const std::vector<Term>& inputs, const Layout& result,
                        std::optional<std::size_t> slot);

[[nodiscard]] inline Term operator+(const Term& a, const Term& b) { return arithmetic("a + b", {a, b}); }
[[nodiscard]] inline Term operator-(const Term& a, const Term& b) { return arithmetic("a - b", {a, b}); }
[[nodiscard]] inline Term operator*(const Term& a, const Term& b) { return arithmetic("a * b", {a, b}); }
[[nodiscard]] inline Term operator*(const Term& a, double b) { return a * constant(b); }
[[nodiscard]] inline Term operator/(const Term& a, double b) { return arithmetic("a / b", {a, constant(b)}); }

/// A term, and the operand that it is written to.
struct Output {
  Term value;
  Term place;
};

/// `value` blended into `place`, and rounded to its type.
[[nodiscard]] Output blended(const Term& value, const Term& place, Blending blend);

}  // namespace cudnnxx::detail::generator
