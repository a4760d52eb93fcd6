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
  const std::int64_t* indices = nullptr;  ///< (count), or with `per_element` (outer, count, inner).
  bool per_element = false;
  IndexFault::Source source = IndexFault::index;

  [[nodiscard]] KERNELS_PORTABLE bool holds(std::int64_t index) const { return index >= 0 && index < length; }
};

/// Copies the picked slices out of the table. An index out of range gives zeros and is reported as a fault.
struct IndexSelect {
  Selection selection{};
  const void* table = nullptr;
  void* slices = nullptr;
};

/// Writes or adds slices to their places in the table, in the order of the indices. An index out of range is skipped
/// and reported as a fault.
struct Scatter {
  Selection selection{};
  /// The stable sorting order of the indices: (count), or with `per_element` (outer, inner, count). It is not
  /// read if the count is 1.
  const std::int64_t* order = nullptr;
  bool accumulate = false;
  const void* slices = nullptr;
  void* table = nullptr;

  /// The work for place `rank` of the sorting order, at one outer and inner position. The first of equal indices does
  /// the work of them all, so nothing needs atomics. Returns the index.
  template <class T>
  KERNELS_PORTABLE std::int64_t apply(std::int64_t outer, std::int64_t rank, std::int64_t inner) const {
    const Selection& s = selection;
    const std::int64_t* const sorted = s.per_element ? order + (((outer * s.inner) + inner) * s.count) : order;
    const auto place = [&](std::int64_t r) { return s.count == 1 ? 0 : sorted[r]; };
    const auto element = [&](std::int64_t r) { return (((outer * s.count) + place(r)) * s.inner) + inner; };
    const auto index_at = [&](std::int64_t r) { return s.indices[s.per_element ? element(r) : place(r)]; };

    const std::int64_t index = index_at(rank);
    if (!s.holds(index) || (rank > 0 && index_at(rank - 1) == index)) return index;
    T& target = static_cast<T*>(table)[(((outer * s.length) + index) * s.inner) + inner];
    auto value = convert<Wide<T>>(target);
    for (; rank < s.count && index_at(rank) == index; ++rank) {
      const auto next = convert<Wide<T>>(static_cast<const T*>(slices)[element(rank)]);
      value = accumulate ? value + next : next;
    }
    target = convert<T>(value);
    return index;
  }
};

/// Writes 0, 1, ..., `count` - 1.
struct Iota {
  std::int64_t count = 0;
  std::int64_t* output = nullptr;
};

void launch(const IndexSelect& args, const Queue& queue);
void launch(const Scatter& args, const Queue& queue);
void launch(const Iota& args, const Queue& queue);

}  // namespace kernels
