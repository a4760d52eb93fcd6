// A formula's contraction is worked out by a supplier, one of the classes in kernels/src/product.cuh and depthwise.cuh.
// It also says which rows a block takes in each turn:
//
//   Supplier supplier{tile, part, parts, rows};
//   if (!supplier.start(operands, ...)) return;
//   for (first = supplier.begin(); supplier.has(first); first = supplier.next(first)) {
//     supplier.fill(values, first, team, column);   // values[d][0] are those of supplier.row(first, team, d)
//   }
//
// Each such row is in range, but counts only if `supplier.is_live(first, team, d)`.
#pragma once

#include <string>

#include "device/codegen/tiling.hpp"

namespace autograd::detail::gpu {

/// Completes a tiling whose `rows`, `columns` and `width` are those of a formula with this contraction.
void share_contraction(Tiling& tiling, const Formula::Contraction& contraction, bool writes_bits);

/// Declares `Supplier`, after its header and `Index`.
std::string declare_supplier(const Tiling& tiling, const Formula::Contraction& contraction);

}  // namespace autograd::detail::gpu
