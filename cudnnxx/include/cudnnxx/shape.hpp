#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>

namespace cudnnxx {

namespace detail {

template <auto...>
inline constexpr bool never = false;

template <class...>
inline constexpr bool never_for = false;

/// The default of every field of a shape. It is instantiated only when the field is left out.
template <int Rank>
constexpr std::int64_t required_dimension() {
  static_assert(never<Rank>, "cudnnxx: a dimension was left out of a shape");
  return 0;
}

}  // namespace detail

/// Exactly N integers. Unlike a `std::array`, it does not fill a short list with zeros.
template <int N>
struct Dims : std::array<std::int64_t, N> {
  template <std::integral First, std::integral... Rest>
  constexpr Dims(First first, Rest... rest) : std::array<std::int64_t, N>{} {
    static_assert(1 + sizeof...(Rest) == N, "cudnnxx: this list needs one value for each dimension");
    if constexpr (1 + sizeof...(Rest) == N) {
      *this = std::array{static_cast<std::int64_t>(first), static_cast<std::int64_t>(rest)...};
    }
  }
  constexpr Dims(const std::array<std::int64_t, N>& values) : std::array<std::int64_t, N>{values} {}

  /// N times the same value.
  static constexpr Dims filled(std::int64_t value) {
    std::array<std::int64_t, N> values{};
    values.fill(value);
    return values;
  }
};

/// A batch: `n` samples of `c` channels, each `w`, `h` by `w`, or `d` by `h` by `w`.
template <int Rank>
struct TensorShape {};

template <int Rank>
  requires(Rank == 3)
struct TensorShape<Rank> {
  std::int64_t n = detail::required_dimension<Rank>();
  std::int64_t c = detail::required_dimension<Rank>();
  std::int64_t w = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {n, c, w}; }
  bool operator==(const TensorShape&) const = default;
};

template <int Rank>
  requires(Rank == 4)
struct TensorShape<Rank> {
  std::int64_t n = detail::required_dimension<Rank>();
  std::int64_t c = detail::required_dimension<Rank>();
  std::int64_t h = detail::required_dimension<Rank>();
  std::int64_t w = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {n, c, h, w}; }
  bool operator==(const TensorShape&) const = default;
};

template <int Rank>
  requires(Rank == 5)
struct TensorShape<Rank> {
  std::int64_t n = detail::required_dimension<Rank>();
  std::int64_t c = detail::required_dimension<Rank>();
  std::int64_t d = detail::required_dimension<Rank>();
  std::int64_t h = detail::required_dimension<Rank>();
  std::int64_t w = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {n, c, d, h, w}; }
  bool operator==(const TensorShape&) const = default;
};

/// `k` filters over `c` input channels (of one group), each `s`, `r` by `s`, or `t` by `r` by `s`.
template <int Rank>
struct FilterShape {};

template <int Rank>
  requires(Rank == 3)
struct FilterShape<Rank> {
  std::int64_t k = detail::required_dimension<Rank>();
  std::int64_t c = detail::required_dimension<Rank>();
  std::int64_t s = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {k, c, s}; }
  bool operator==(const FilterShape&) const = default;
};

template <int Rank>
  requires(Rank == 4)
struct FilterShape<Rank> {
  std::int64_t k = detail::required_dimension<Rank>();
  std::int64_t c = detail::required_dimension<Rank>();
  std::int64_t r = detail::required_dimension<Rank>();
  std::int64_t s = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {k, c, r, s}; }
  bool operator==(const FilterShape&) const = default;
};

template <int Rank>
  requires(Rank == 5)
struct FilterShape<Rank> {
  std::int64_t k = detail::required_dimension<Rank>();
  std::int64_t c = detail::required_dimension<Rank>();
  std::int64_t t = detail::required_dimension<Rank>();
  std::int64_t r = detail::required_dimension<Rank>();
  std::int64_t s = detail::required_dimension<Rank>();

  [[nodiscard]] constexpr Dims<Rank> dims() const { return {k, c, t, r, s}; }
  bool operator==(const FilterShape&) const = default;
};

namespace detail {

/// The named shape for values in the order of its fields.
template <template <int> class Shape, int Rank>
constexpr Shape<Rank> shape_from(const Dims<Rank>& d) {
  if constexpr (Rank == 3) {
    return {d[0], d[1], d[2]};
  } else if constexpr (Rank == 4) {
    return {d[0], d[1], d[2], d[3]};
  } else {
    static_assert(Rank == 5, "cudnnxx: only ranks 3 to 5 have a named shape; use dims()");
    return {d[0], d[1], d[2], d[3], d[4]};
  }
}

}  // namespace detail

}  // namespace cudnnxx
