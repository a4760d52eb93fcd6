#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// The running sums along the middle dimension of a packed (outer, length, inner) array. On the GPU one block takes the
/// whole length, so a caller with few long lines should cut them up.
struct Scan {
  Type type{};  ///< float32, float64 or int64.
  std::int64_t outer = 0;
  std::int64_t length = 0;
  std::int64_t inner = 0;
  const void* input = nullptr;
  void* output = nullptr;
};

void launch(const Scan& args, const Queue& queue);

}  // namespace kernels
