#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace autograd {

/// One number for each spatial dimension, outermost first, as in `{3, 5}`; or one number for all.
template <std::size_t Rank>
struct Sizes {
  constexpr Sizes(std::int64_t all) noexcept { values.fill(all); }
  template <std::integral... Each>
    requires(Rank > 1 && sizeof...(Each) == Rank)
  constexpr Sizes(Each... each) noexcept : values{static_cast<std::int64_t>(each)...} {}

  [[nodiscard]] constexpr std::int64_t operator[](std::size_t dim) const { return values[dim]; }

  std::array<std::int64_t, Rank> values{};
};

using Size1 = Sizes<1>;  ///< A length.
using Size2 = Sizes<2>;  ///< A height and a width.
using Size3 = Sizes<3>;  ///< A depth, a height and a width.

/// Sizes that may be left out. Unlike a `std::optional`, it can be given as `{3, 5}`.
template <std::size_t Rank>
class OptionalSizes {
 public:
  constexpr OptionalSizes() noexcept = default;
  constexpr OptionalSizes(Sizes<Rank> sizes) noexcept : sizes_(sizes) {}
  template <std::integral... Each>
    requires std::constructible_from<Sizes<Rank>, Each...>
  constexpr OptionalSizes(Each... each) noexcept : sizes_(Sizes<Rank>(each...)) {}

  [[nodiscard]] constexpr Sizes<Rank> value_or(Sizes<Rank> fallback) const { return sizes_.value_or(fallback); }

 private:
  std::optional<Sizes<Rank>> sizes_;
};

/// As OptionalSizes, for a rank that is known only at run time.
template <class T>
class PerDimension {
 public:
  PerDimension() = default;
  PerDimension(T all) : values_{all} {}
  PerDimension(std::initializer_list<T> each) : values_(each) {}
  PerDimension(std::vector<T> each) : values_(std::move(each)) {}

  /// How many were given.
  [[nodiscard]] std::size_t count() const noexcept { return values_.size(); }
  [[nodiscard]] T operator[](std::size_t dim) const { return values_.at(count() == 1 ? 0 : dim); }

 private:
  std::vector<T> values_;
};

}  // namespace autograd
