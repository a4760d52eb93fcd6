#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Adds each row of `slices` (count, size) to the row of `table` (length, size) that its index names, in the order of
/// the indices. Both are packed, 16-byte aligned and of one type, float32 or float64.
struct EmbeddingBackward {
  Type type{};
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::int64_t size = 0;
  std::int64_t padding_index = -1;
  const std::int64_t* indices = nullptr;
  const void* slices = nullptr;
  void* table = nullptr;
  std::int64_t parts = 1;  ///< For a GPU: there are so many tables, and each takes an equal run of the slices.

  /// Whether a slice with this index is added. The forward pass has reported any that is out of range.
  [[nodiscard]] KERNELS_PORTABLE bool counts(std::int64_t index) const {
    return index >= 0 && index < length && index != padding_index;
  }
};

void launch(const EmbeddingBackward& args, const Queue& queue);

}  // namespace kernels
