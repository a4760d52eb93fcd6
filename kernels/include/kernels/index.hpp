#pragma once

#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Relates a packed (outer, length, inner) table to the packed (outer, count, inner) slices that `indices` pick.
struct Selection {
  Type type{};
  std::int64_t outer = 0;
  std::int64_t length = 0;
  std::int64_t inner = 0;
  std::int64_t count = 0;
  const std::int64_t* indices = nullptr;

  [[nodiscard]] KERNELS_PORTABLE bool holds(std::int64_t index) const { return index >= 0 && index < length; }
};

/// Copies the picked slices out of the table. An index out of range gives zeros and is reported as a fault.
struct IndexSelect {
  Selection selection{};
  const void* table = nullptr;
  void* slices = nullptr;
};

/// Adds real slices to their places in the table, in the order of the indices. An index out of range is skipped.
struct IndexAdd {
  Selection selection{};
  const void* slices = nullptr;
  void* table = nullptr;
};

void launch(const IndexSelect& args, const Queue& queue);
void launch(const IndexAdd& args, const Queue& queue);

}  // namespace kernels
