// Kernels that work on packed (count, length) arrays a row at a time. Each states its arithmetic once, in `compute`,
// for a `Row` that each device supplies:
//
//   row.read(input)              the row's elements, or zeros if the input is absent
//   row.read_ahead(input)        a hint to start loading a later row
//   row.shared(vector, absent)   one value for each column, the same in every row
//   row.entry(table)             the row's own value in a table with one for each row
//   row.keep(f)                  f, worked out once where there is room
//   row.sum(f), row.max(f)       over the row
//   row.sums(f, g)               two sums at the cost of one
//   row.write(output, f)         nothing if the output is absent
//   row.accumulate<K>(f)         adds f to the K-th of the kernel's column sums
//   row.leads()                  true for one of the threads that share the row
//
// Elements and `f` are functions of a position. On a GPU they give several neighbours at once, so anything but
// arithmetic goes through `Row::map`.
//
// A kernel also lists its arrays in `for_each_array`, in two groups that each mostly have one type. A GPU has faster
// forms for those cases.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/number.hpp"

#ifdef __CUDACC__
#define KERNELS_ROW_CODE __device__ __forceinline__
#else
#define KERNELS_ROW_CODE inline
#endif

namespace kernels {

/// The size of a kernel's arrays. All are 16-byte aligned. They are all float64, or any mix of the other real types.
struct Rows {
  std::int64_t count = 0;
  std::int64_t length = 0;
  Type compute{};  ///< float32 or float64: the type of the arithmetic, and of values that are one a row or a column.
};

/// An array, which is absent if `data` is null.
template <class Pointer>
struct RowArray {
  Pointer data = nullptr;
  Type type{};
};
using RowInput = RowArray<const void*>;
using RowOutput = RowArray<void*>;

/// Under autocast the `wide` arrays are float32, and the `narrow` ones can be of a half type.
enum class RowGroup : std::uint8_t { wide, narrow };

/// Sums over the rows, one for each column. Groups of rows are summed apart and then in order, so with no atomics.
template <int Count>
struct ColumnSums {
  std::array<RowOutput, Count> totals{};
  void* partials = nullptr;  ///< Scratch of the compute type, (most_groups(rows), Count, length), if any is present.
};

/// The most groups into which `ColumnSums` divides rows: enough to fill a GPU.
inline std::int64_t most_groups(const Rows& rows) {
  constexpr std::int64_t elements = 1 << 21;
  return std::min(rows.count, std::clamp<std::int64_t>(elements / std::max<std::int64_t>(rows.length, 1), 128, 8192));
}

/// How many column sums a kernel has, in its member `sums`.
template <class Call>
constexpr int column_sum_count = 0;
template <class Call>
  requires requires(const Call& call) { call.sums; }
constexpr int column_sum_count<Call> = std::tuple_size_v<decltype(Call::sums.totals)>;

/// Whether any column sum is asked for.
template <class Call>
bool sums_columns(const Call& call) {
  if constexpr (column_sum_count<Call> > 0) return call.sums.partials != nullptr;
  return false;
}

}  // namespace kernels
