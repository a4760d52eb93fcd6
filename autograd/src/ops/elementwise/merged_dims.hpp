// The fewest dimensions in which an elementwise kernel can walk its operands.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/layout.hpp"

namespace autograd::detail {

/// The stride with which `operand` is read along dimension `d` of `result`. A null operand is a constant.
inline std::int64_t broadcast_stride(const Layout* operand, const Layout& result, std::int64_t d) {
  if (operand == nullptr) return 0;
  const std::int64_t own = d - (std::ssize(result.shape) - std::ssize(operand->shape));
  return own < 0 || operand->shape[own] == 1 ? 0 : operand->strides[own];
}

/// Walks a nonempty `result` in memory order, the innermost dimension first, and merges neighbours that it and all
/// `operands` step through evenly. Calls `add(size, d)` for each merged dimension, whose strides are those of `d`.
/// Dimensions of size 1 are left out, so there may be none.
template <class Add>
void for_each_merged_dim(const Layout& result, std::span<const Layout* const> operands, const Add& add) {
  const Shape order = result.is_row_major() ? Shape{} : result.order();
  std::int64_t inner = 0;
  std::int64_t size = 1;
  for (std::int64_t place = std::ssize(result.shape) - 1; place >= 0; --place) {
    const std::int64_t d = order.empty() ? place : order[place];
    if (result.shape[d] == 1) continue;
    const auto goes_on = [&](const Layout* operand) {
      return broadcast_stride(operand, result, d) == broadcast_stride(operand, result, inner) * size;
    };
    if (size > 1 && goes_on(&result) && std::all_of(operands.begin(), operands.end(), goes_on)) {
      size *= result.shape[d];
      continue;
    }
    if (size > 1) add(size, inner);
    inner = d;
    size = result.shape[d];
  }
  if (size > 1) add(size, inner);
}

}  // namespace autograd::detail
