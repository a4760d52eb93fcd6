#pragma once

// Pooling, its gradients and upsampling, by their definitions.

#include "generator/term.hpp"

namespace cudnnxx::detail::generator {

/// A window that moves over the spatial axes of `input`, and gives `output`. Both are float layouts.
struct Pooling {
  Extents size, stride, padding;
  Layout input, output;
  /// How far the last window passes the padding, along each axis or none. No average counts that part.
  Extents overhang;

  [[nodiscard]] Term maximum(const Term& x) const;
  /// The first place in each window, counted by rows, that holds its maximum. It is an unsigned byte kept in an int8.
  [[nodiscard]] Term place_of(const Term& maximum, const Term& x) const;
  [[nodiscard]] Term maximum_backward(const Term& dy, const Term& places) const;
  [[nodiscard]] Term average(const Term& x, bool counts_padding) const;
  [[nodiscard]] Term average_backward(const Term& dy, bool counts_padding) const;
};

/// The `Pooling::overhang` of ceil mode, which adds a window for what the whole ones leave over, unless it would hold
/// only padding.
[[nodiscard]] std::int64_t overhang_of(std::int64_t length, std::int64_t size, std::int64_t stride,
                                       std::int64_t padding, std::int64_t padding_end);

/// Output i is the input at i / 2, with the last row and column repeated.
[[nodiscard]] Term doubled(const Term& x, const Layout& output);

}  // namespace cudnnxx::detail::generator
