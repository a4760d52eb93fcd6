#pragma once

#include <cstdint>

namespace autograd {

/// A height and a width, as in `{3, 5}`, or one number for both.
struct Size2 {
  constexpr Size2(std::int64_t both) noexcept : height(both), width(both) {}
  constexpr Size2(std::int64_t rows, std::int64_t columns) noexcept : height(rows), width(columns) {}

  std::int64_t height;
  std::int64_t width;
};

}  // namespace autograd
