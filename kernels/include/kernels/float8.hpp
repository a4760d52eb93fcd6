// Matrices of 8-bit floats with one scale each, for the tensor cores.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// By the bits of its exponent and its mantissa. The second has more range, for gradients.
enum class Float8 : std::uint8_t { e4m3, e5m2 };

/// What a matrix is divided by, so that its largest magnitude becomes the format's. It is not finite unless that is.
KERNELS_PORTABLE float scale_for(Float8 format, float peak) {
  const float scale = peak / (format == Float8::e4m3 ? 448.0F : 57344.0F);
  return scale < 0x1p-126F ? 0x1p-126F : scale;
}

/// Scales and rounds a packed, 16-byte aligned matrix, whose sizes are multiples of 16.
struct Quantize {
  Type type{};  ///< float32 or a half type.
  Float8 format{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  const void* x = nullptr;
  const float* peaks = nullptr;  ///< The largest magnitude in each column.
  float* scale = nullptr;
  std::uint8_t* plain = nullptr;
  std::uint8_t* transposed = nullptr;  ///< Optional. The tensor cores take only operands whose terms are neighbours.
};

void launch(const Quantize& args, const Queue& queue);

}  // namespace kernels
