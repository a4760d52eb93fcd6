#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// A number that orders as `x` does. The two zeros are equal, and NaN is the largest.
template <class T>
KERNELS_PORTABLE std::uint64_t sort_key(T x) {
  constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
  if constexpr (Real<T>) {
    const auto wide = convert<double>(x);
    if (is_nan(wide)) return ~std::uint64_t{0};
    const auto bits = std::bit_cast<std::uint64_t>(wide);
    return wide < 0 ? ~bits : bits | sign;
  } else {
    return static_cast<std::uint64_t>(convert<std::int64_t>(x)) ^ sign;
  }
}

/// How many of `count` places come before the first at which `holds` is false; it is false at all later ones.
KERNELS_PORTABLE_CALLER
template <class Predicate>
KERNELS_PORTABLE std::int64_t count_leading(std::int64_t count, const Predicate& holds) {
  std::int64_t low = 0;
  while (low < count) {
    const std::int64_t middle = low + ((count - low) / 2);
    if (holds(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// The stable sorting order of each row of a packed (rows, length) array.
///
/// The GPU sorts short runs and then merges them in pairs. At each step every element finds its own next place.
struct Argsort {
  static constexpr std::int64_t first_run = 64;

  struct Item {
    std::uint64_t key;
    std::int64_t index;
  };

  Type type{};
  std::int64_t rows = 0;
  std::int64_t length = 0;
  bool descending = false;
  const void* input = nullptr;
  std::int64_t* order = nullptr;
  Item* scratch = nullptr;  ///< `scratch_items()` of them; the CPU needs none.

  [[nodiscard]] std::int64_t scratch_items() const { return length > first_run ? 2 * rows * length : 0; }

  template <class T>
  [[nodiscard]] KERNELS_PORTABLE std::uint64_t key(std::int64_t i) const {
    const std::uint64_t ascending = sort_key(static_cast<const T*>(input)[i]);
    return descending ? ~ascending : ascending;
  }

  /// Puts element `i` in its place within its first run, in `sorted` or, if that is null, in `order`.
  template <class T>
  KERNELS_PORTABLE void place(std::int64_t i, Item* sorted) const {
    const Item own{key<T>(i), i % length};
    const std::int64_t first = i - (own.index % first_run);
    const std::int64_t end = std::min(first + first_run, i - own.index + length);
    std::int64_t at = first;
    for (std::int64_t j = first; j < end; ++j) {
      const std::uint64_t other = key<T>(j);
      at += other < own.key || (other == own.key && j < i) ? 1 : 0;
    }
    put(own, at, sorted);
  }

  /// Moves item `i` of sorted runs of `run` to its place in runs of twice that.
  KERNELS_PORTABLE void merge(std::int64_t i, std::int64_t run, const Item* runs, Item* merged) const {
    const Item own = runs[i];
    const std::int64_t column = i % length;
    const std::int64_t in_run = column % run;
    const bool is_second = column / run % 2 == 1;
    const std::int64_t first = i - in_run - (is_second ? run : 0);
    const Item* const partner = runs + first + (is_second ? 0 : run);
    const std::int64_t partner_size = is_second ? run : std::min(run, length - (column - in_run) - run);
    const std::int64_t before = count_leading(
        partner_size, [&](std::int64_t j) { return is_second ? partner[j].key <= own.key : partner[j].key < own.key; });
    put(own, first + in_run + before, merged);
  }

 private:
  KERNELS_PORTABLE void put(Item item, std::int64_t at, Item* items) const {
    if (items != nullptr) {
      items[at] = item;
    } else {
      order[at] = item.index;
    }
  }
};

/// For each of packed (rows, count) values, the number of smaller elements in its row of a packed (rows, length) array.
struct SearchSorted {
  Type type{};
  std::int64_t rows = 0;
  std::int64_t length = 0;
  std::int64_t count = 0;
  bool right = false;  ///< Count equal elements too.
  const void* sorted = nullptr;
  const void* values = nullptr;
  std::int64_t* places = nullptr;

  template <class T>
  KERNELS_PORTABLE void search(std::int64_t i) const {
    const T* const row = static_cast<const T*>(sorted) + (i / count * length);
    const std::uint64_t key = sort_key(static_cast<const T*>(values)[i]);
    places[i] =
        count_leading(length, [&](std::int64_t j) { return right ? sort_key(row[j]) <= key : sort_key(row[j]) < key; });
  }
};

void launch(const Argsort& args, const Queue& queue);
void launch(const SearchSorted& args, const Queue& queue);

}  // namespace kernels
