#pragma once

#include <cstdint>

namespace autograd {

/// A picture's height and width, as in `{480, 640}`, or one number for both.
struct ImageSize {
  constexpr ImageSize(std::int64_t both) noexcept : height(both), width(both) {}
  constexpr ImageSize(std::int64_t rows, std::int64_t columns) noexcept : height(rows), width(columns) {}

  std::int64_t height;
  std::int64_t width;
};

}  // namespace autograd
